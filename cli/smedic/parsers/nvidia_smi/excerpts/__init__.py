"""What people paste in place of a whole report. It can show a GPU's fault, but never that the GPU is healthy.

- The plain table fails for uncorrectable errors, and for `ERR!` unless that is only in the fan, the power or the name.
- Lines of `-q` and CSV fail for ECC errors, remapped rows, retired pages, recovery actions, slowdowns and the fabric.

A paste may carry notes such as `<-- here`. Without a GPU's index, the finding gives its PCI address or says "a GPU".
"""

from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement

from smedic.parsers.nvidia_smi.gpus import Gpu, read_gpu

REASON = "clocks_event_reasons/clocks_event_reason_"
VOLATILE = "ecc_errors/volatile"
ANY_VALUE = "product_name"
"""The place for an error such as `GPU is lost`, in whichever value it stood."""


@dataclass(frozen=True)
class Excerpt:
    """The values that a paste has of one GPU."""

    gpu: Gpu
    is_numbered: bool
    """Otherwise the paste does not tell the GPU's index."""

    @classmethod
    def of(cls, values: Mapping[str, str], index: int | None, address: str | None) -> "Excerpt":
        """Build one from values by their XML paths, through the reader of the whole report."""
        root = Element("gpu", id=address or "")
        for path, value in values.items():
            element = root
            for tag in path.split("/"):
                child = element.find(tag)
                element = SubElement(element, tag) if child is None else child
            element.text = value
        return cls(read_gpu(root, index or 0), index is not None)
