"""Our linear-chain models: the CRF, the HMM, their trainer, and CRFsuite's files."""
