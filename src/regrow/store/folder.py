"""Reading a model folder. A reader takes one look at `current`, and never waits."""

import json
from functools import cached_property
from pathlib import Path

from regrow.errors import InputError
from regrow.files import checksum
from regrow.schemas.catalog import FORMAT, Catalog
from regrow.schemas.manifest import Manifest
from regrow.store.format1 import upgraded_catalog, upgraded_manifest
from regrow.wording import listed


class DamagedFile(InputError):
    """A stored file is not as it was written."""


def damaged(path: Path) -> DamagedFile:
    return DamagedFile(f"{path} is {'damaged' if path.exists() else 'missing'}. Restore it from a backup.")


def read_checked(path: Path, expected: str) -> bytes:
    if not path.exists() or checksum(content := path.read_bytes()) != expected:
        raise damaged(path)
    return content


def seal(catalog: Catalog) -> bytes:
    """The content of `current`, which vouches for every other file and so must vouch for itself."""
    values = catalog.model_dump(mode="json")
    return json.dumps(values | {"checksum": checksum(json.dumps(values).encode())}).encode()


def parse_manifest(content: bytes) -> Manifest:
    values = json.loads(content)
    return Manifest(**(values if "stages" in values else upgraded_manifest(values)))


class ModelFolder:
    """A model folder as it stood when its catalog was first read."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.settings_path = self.path / "regrow.toml"
        self.catalog_path = self.path / "current"
        self.ledger_path = self.path / "ledger"
        self.inbox = self.path / "inbox"
        self.unlabelled = self.path / "unlabelled"
        self.discovered = self.path / "discovered"

    def batch_path(self, number: int) -> Path:
        return self.path / "batches" / f"{number:06}.parquet"

    def version_path(self, number: int) -> Path:
        return self.path / "versions" / str(number)

    def report_path(self, kind: str, number: int) -> Path:
        """Of a candidate that is "rejected" or "waiting". The two share their numbers."""
        return self.path / kind / str(number)

    @cached_property
    def catalog(self) -> Catalog:
        if not self.catalog_path.exists() and not self.batch_path(1).exists():
            return Catalog()
        try:
            values = json.loads(self.catalog_path.read_bytes())
            intact = values.pop("checksum") == checksum(json.dumps(values).encode())
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            raise damaged(self.catalog_path) from None
        if values.get("format", 0) > FORMAT:
            raise InputError(
                f"{self.path} was written by a later regrow (format {values['format']}). Upgrade."
            )
        if not intact:
            raise damaged(self.catalog_path)
        return Catalog(**(upgraded_catalog(values) if values["format"] == 1 else values))

    def require_rows(self) -> None:
        if not self.catalog.batches:
            raise InputError(
                f"There is no model in {self.path}. Check --model, or start one with "
                "`regrow train FILE --model DIR --target COLUMN`."
            )

    @property
    def version(self) -> int:
        """The number of the published version, which must exist."""
        self.require_rows()
        if self.catalog.version is None:
            raise InputError(f"{self.path} has no published version yet. `regrow status` says why.")
        return self.catalog.version

    @property
    def kept(self) -> list[int]:
        """The versions whose files have not been deleted, latest first."""
        return [each.number for each in reversed(self.catalog.versions) if each.checksums]

    def read(self, name: str, version: int | None = None) -> bytes:
        """One file of a version, by default of the published one."""
        if (number := self.version if version is None else version) not in self.kept:
            raise InputError(
                f"Version {number} is not kept in {self.path}. Choose one of {listed(self.kept)}."
            )
        return read_checked(
            self.version_path(number) / name, self.catalog.versions[number - 1].checksums[name]
        )

    def manifest(self, version: int | None = None) -> Manifest:
        return parse_manifest(self.read("manifest.json", version))

    def verify(self) -> list[str]:
        """A message for each stored batch or version file that is not as it was written."""
        expected = {self.batch_path(batch.number): batch.checksum for batch in self.catalog.batches}
        for version in self.catalog.versions:
            expected |= {
                self.version_path(version.number) / name: value for name, value in version.checksums.items()
            }
        return [
            str(damaged(path))
            for path, value in expected.items()
            if not path.exists() or checksum(path.read_bytes()) != value
        ]
