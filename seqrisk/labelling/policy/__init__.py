"""Policies: thresholds that labels certify for a recall or a precision; see docs/recall.md.

calibrating   words, risk -> calibration
tagging       words -> marker, with drift; then masking
"""
