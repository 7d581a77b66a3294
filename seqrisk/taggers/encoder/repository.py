"""Find a pretrained model's files: in a folder, or at one commit on the Hugging Face hub."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from seqrisk._base.errors import InputError, require

_COMMIT = re.compile(r"[0-9a-f]{40}")
_PROBED = "config.json"  # Nearly every repository has it.


@dataclass(frozen=True, eq=False)
class Repository:
    """What has been downloaded is used without the hub, and an outage is found without retries."""

    location: str  # Its name on the hub, or its folder.
    revision: str | None  # A commit, branch or tag. None for a folder.

    @classmethod
    def named(cls, name: str) -> "Repository":
        """Take a folder, `NAME` or `NAME@REVISION`."""
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()), None)
        repository, _, revision = name.partition("@")
        return cls(repository, revision or "main")

    @property
    def name(self) -> str:
        """What finds the same files later, and from any working directory."""
        return f"{self.location}@{self.commit}" if self.commit else self.location

    @cached_property
    def commit(self) -> str | None:
        """The one that the hub names for the revision, or else the one that it last named."""
        if self.revision is None or _COMMIT.fullmatch(self.revision):
            return self.revision
        if self._answer.commit:
            self._download(_PROBED, self.revision)  # Which notes the commit, for an outage.
            return self._answer.commit
        if isinstance(cached := self._cached(_PROBED, self.revision), str):
            return Path(cached).parent.name
        raise self._unavailable(self._answer.failure or f"it has no {_PROBED}")

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of `from_pretrained`. Code that comes with a model is never run."""
        is_offline = self.revision is None or self._answer.failure is not None
        return {
            "pretrained_model_name_or_path": self.location,
            "revision": self.commit or "main",
            "local_files_only": is_offline,
            "trust_remote_code": False,
        }

    @property
    def advice(self) -> str:
        """Why files may be missing, if the hub is to blame."""
        failure = self.revision and self._answer.failure
        return f"{self.location} is not wholly downloaded, and {failure}" if failure else ""

    def find(self, *candidates: str) -> Path | None:
        """Return the first of these files that it has, or offline the first that is at hand."""
        if self.commit is None:
            paths = (Path(self.location, file) for file in candidates)
            return next(filter(Path.is_file, paths), None)
        for file in candidates:
            if isinstance(cached := self._cached(file, self.commit), str):
                return Path(cached)
            may_exist = cached is None and not self._answer.failure
            if may_exist and (path := self._download(file, self.commit)):
                return path
        return None

    def need(self, *candidates: str) -> Path:
        if found := self.find(*candidates):
            return found
        if self.revision and self._answer.failure:
            raise self._unavailable(self._answer.failure)
        raise InputError(f"the encoder {self.location} has no {' or '.join(candidates)}.")

    def downloaded_commits(self) -> list[str]:
        """Return those of the repository's commits that are on this machine."""
        found = self.commit and self.find(_PROBED)
        return sorted(path.name for path in found.parents[1].iterdir()) if found else []

    def _cached(self, file: str, revision: str) -> Any:
        """Return the file's path, None if nothing is known, or a mark that it does not exist."""
        return _hub().try_to_load_from_cache(self.location, file, revision=revision)

    def _download(self, file: str, revision: str) -> Path | None:
        hub = _hub()
        try:
            return Path(hub.hf_hub_download(self.location, file, revision=revision))
        except Exception as error:  # Its errors share no base: HTTP, disk and malformed names.
            if _status(error) == 404 or _status(error.__cause__) == 404:
                return None
            if type(error).__name__ in ("EntryNotFoundError", "RemoteEntryNotFoundError"):
                return None
            raise self._unavailable(_explained(error)) from error

    @cached_property
    def _answer(self) -> "_Answer":
        """Ask the hub once, without the retries that take the library over a minute."""
        hub = _hub()
        try:
            url = hub.hf_hub_url(self.location, _PROBED, revision=self.revision)
            found = hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        except Exception as error:
            headers = getattr(getattr(error, "response", None), "headers", {})
            if commit := headers.get("x-repo-commit"):  # Only that file is missing.
                return _Answer(commit, None)
            return _Answer(None, _explained(error))
        return _Answer(found.commit_hash, None)

    def _unavailable(self, cause: str) -> InputError:
        return InputError(f"{self.location} is not a folder, and cannot be downloaded: {cause}.")


@dataclass(frozen=True, slots=True)
class _Answer:
    commit: str | None
    failure: str | None


def _hub() -> Any:
    return require("huggingface_hub", "encoder")


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _explained(error: Exception) -> str:
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
    if _status(error) in (401, 403, 404) or isinstance(error, ValueError):
        return f"the Hugging Face hub does not offer it ({cause}); check the name and revision"
    return f"the Hugging Face hub cannot be reached ({cause}); try again when it can"
