from tests.support.issuer import issuer_fixture

issuer = issuer_fixture("function")
