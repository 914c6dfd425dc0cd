import pytest

from app.kit.errors import Forbidden, Unauthorized
from app.kit.identity.authenticators import oidc_authenticator
from app.kit.identity.eligibility import Eligibility
from app.kit.settings import load_settings

BASE = {"MONGODB_URI": "m", "MONGODB_DATABASE": "d", "OIDC_ADMIN_GROUPS": "admins"}
GROUPS = {"OIDC_ELIGIBLE_GROUPS": "automators"}
DOMAINS = {"OIDC_ELIGIBLE_DOMAINS": "example.com"}
EVERYONE = {"OIDC_ELIGIBLE_EVERYONE": "true"}


def admit(rules, **claims):
    usual = {"sub": "subject", "email": "ada@example.com", "email_verified": True}
    return Eligibility.of(load_settings(BASE | rules)).caller(usual | claims)


@pytest.mark.parametrize(
    ("rules", "claims"),
    [
        (DOMAINS, {"email": "Ada@EXAMPLE.com"}),
        (DOMAINS, {"email_verified": "true"}),
        (DOMAINS, {"email": "root@other.test", "groups": ["admins"]}),
        (DOMAINS | GROUPS, {}),
        (DOMAINS | GROUPS, {"email": "guest@other.test", "groups": ["automators"]}),
        (GROUPS, {"groups": "automators", "email_verified": None}),
        (EVERYONE, {"email": "guest@other.test"}),
    ],
    ids=str,
)
def test_any_one_rule_admits(rules, claims):
    assert admit(rules, **claims).subject == "subject"


@pytest.mark.parametrize(
    "email",
    ["a@notexample.com", "a@example.com.other.test", "a@dev.example.com", '"a@example.com"@other.test', "example.com"],
)
def test_a_domain_must_match_whole(email):
    with pytest.raises(Forbidden, match="not in OIDC_ELIGIBLE_DOMAINS"):
        admit(DOMAINS, email=email)


def test_a_domain_admits_only_an_email_that_the_issuer_vouches_for():
    with pytest.raises(Forbidden, match="email_verified"):
        admit(DOMAINS, email_verified=None)


@pytest.mark.parametrize("mark", [False, "false", "False", 0, ""])
def test_no_rule_admits_an_email_that_is_marked_unverified(mark):
    with pytest.raises(Unauthorized, match="no verified email"):
        admit(EVERYONE, email_verified=mark, groups=["admins"])


def test_a_named_group_narrows_everyone():
    with pytest.raises(Forbidden, match="not in OIDC_ELIGIBLE_GROUPS"):
        admit(EVERYONE | GROUPS)


def test_an_issuer_that_signs_nobody_in_needs_no_rule():
    for_webhooks = {"AUTH_MODE": "proxy", "OIDC_ISSUER": "http://127.0.0.1:1", "OIDC_AUDIENCE": "agents"}
    assert oidc_authenticator(load_settings(BASE | for_webhooks), http=None) is None
