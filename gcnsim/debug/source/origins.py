"""Map instrumented code to its original, which alone has labels and inlined calls, and back."""

from collections.abc import Iterator

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.instrumentation import kernel_map, kernel_records, span_holding


class Origins:
    """The address maps of every instrumentation that a code object has been through."""

    def __init__(self, code: CodeObject) -> None:
        records = (record for found in kernel_records(code).values() for _, record in found)
        spans = {span for record in records for span in kernel_map(record).spans}
        # New code lies after the old, so following spans in either direction terminates.
        self._spans = sorted(s for s in spans if s.old_address + max(s.old_size, 1) <= s.address)

    def of(self, address: int) -> int:
        """Return the original address. Inserted code maps to the instruction that it precedes."""
        while span := span_holding(self._spans, address):
            address = span.old_address_of(address) if span.is_one_for_one else span.old_address
        return address

    def with_copies(self, address: int) -> Iterator[int]:
        """Yield an instruction's address, and that of each instrumented copy of it."""
        yield address
        for span in self._spans:
            offset = address - span.old_address
            if 0 <= offset < span.old_size and (span.is_one_for_one or not offset):
                yield from self.with_copies(span.address + offset)
