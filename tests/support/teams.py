"""A team and the people around it, with tokens from the stand-in issuer."""

import uuid


class Team:
    """Its group is new, so that tests which share the deployment see none of each other's work."""

    def __init__(self, deployment, issuer):
        self.deployment, self.issuer = deployment, issuer
        self.name, self.on_call = f"SRE-{uuid.uuid4().hex[:8]}", f"on-call-{uuid.uuid4().hex[:8]}"
        self.owner, self.member = self.person(self.name), self.person(self.name)
        self.approver, self.admin = self.person(self.on_call), self.person("admins")
        self.outsider = self.person(self.name.lower())  # another group, since case matters

    def person(self, *groups):
        return self.regroup(self.deployment.user(), *groups)

    def regroup(self, user, *groups, **claims):
        """Gives the user a new token, with these groups."""
        token = self.issuer.token(email=user.email, sub=user.subject, groups=list(groups), **claims)
        user.headers = {"Authorization": f"Bearer {token}"}
        return user

    async def create(self, *arguments, **fields):
        return await self.owner.create(*arguments, team=self.name, **fields)

    async def publish(self, *steps, **fields):
        return await self.owner.publish(*steps, team=self.name, **fields)


async def edit(user, path, **fields):
    return await user.request("PUT", path, await user.get(path) | fields)
