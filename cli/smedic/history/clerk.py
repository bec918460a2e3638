"""Does all that takes the owner's rights in the state folder. An admin who is not root runs it through sudo."""

import sys
from dataclasses import dataclass
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter

from smedic.basics.errors import SmedicError
from smedic.basics.files import make_folder, replace_file
from smedic.core.records import Batch, Evidence
from smedic.history import database
from smedic.history.database import HistoryError
from smedic.history.repairs import Ledger
from smedic.policy.controls import Controls

CONTROLS, REPAIRS = "controls.json", "repairs.json"


@dataclass(frozen=True)
class Request:
    """Data only, so that the right to run the clerk is no right to run code or SQL."""

    batch: Batch | None = None
    held: tuple[str, ...] = ()
    controls: Controls | None = None
    ledger: Ledger | None = None
    evidence_of: str | None = None


@dataclass(frozen=True)
class Reply:
    evidence: tuple[Evidence, ...] = ()
    complaint: str | None = None
    """Why evidence could not be kept, although the rest of the batch was."""


def wire() -> tuple[TypeAdapter[tuple[Request]], TypeAdapter[tuple[Reply]]]:
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(tuple[Request], config=config), TypeAdapter(tuple[Reply], config=config)


def perform(folder: Path, request: Request) -> Reply:
    if request.evidence_of:
        return Reply(tuple(database.evidence(folder, request.evidence_of)))
    make_folder(folder)
    if request.controls:
        replace_file(folder / CONTROLS, TypeAdapter(Controls).dump_json(request.controls, indent=1))
    if request.ledger:
        replace_file(folder / REPAIRS, TypeAdapter(Ledger).dump_json(request.ledger))
    if batch := request.batch:
        database.commit(folder, batch)
        try:
            if batch.evidence or (batch.forget_before and (folder / database.EVIDENCE).exists()):
                database.commit_evidence(folder, batch.evidence, batch.forget_before, request.held)
        except HistoryError as error:
            return Reply(complaint=str(error))
    return Reply()


def main() -> None:
    requests, replies = wire()
    try:
        reply = perform(Path(sys.argv[1]), *requests.validate_json(sys.stdin.buffer.read()))
    except SmedicError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(replies.dump_json((reply,)))


if __name__ == "__main__":
    main()
