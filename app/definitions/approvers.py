"""Who is asked for an approval. A task says so for all of its approvals, and a gate for its own."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from app.kit.identity.access import GROUP
from app.kit.validation import in_words


def _email_in_lower_case(approver: str) -> str:
    """So that a query can match it. A group's case matters."""
    return approver if approver.startswith(GROUP) else approver.lower()


Approver = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=320, pattern=r"^(group:[^\x00-\x1f]+|[^\s@]+@[^\s@]+)$"),
    in_words("must be an email address or group:NAME"),
    AfterValidator(_email_in_lower_case),
]
Approvers = Annotated[
    list[Approver],
    Field(max_length=50, description="Who else may see and decide a request for approval: emails, and `group:NAME`."),
]
PreventSelfApproval = Annotated[
    bool,
    Field(description="Whoever started or resumed the run may not approve it. If nobody did, that is the owner."),
]
