"""Named tokens. Only their hashes are stored."""

import hashlib
import secrets

import sqlalchemy as sa
from sqlalchemy import Connection

from labd.core.access import ADMIN, NewToken, Role, Token
from labd.core.clock import now
from labd.core.errors import ConflictError, NotFoundError
from labd.store.schema import tokens


def new_secret() -> str:
    return f"labd_{secrets.token_urlsafe(32)}"


def hash_of(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def create(db: Connection, name: str, role: Role) -> NewToken:
    if name == ADMIN or db.scalar(sa.select(tokens.c.id).where(tokens.c.name == name)):
        raise ConflictError(f'the name "{name}" is taken, and stays so even if revoked, since runs record it')
    secret = new_secret()
    insert = tokens.insert().values(name=name, role=role, sha256=hash_of(secret), created_at=now())
    return NewToken(**db.execute(insert.returning(tokens)).mappings().one(), token=secret)


def find(db: Connection, secret: str) -> Token | None:
    return _live(db, tokens.c.sha256 == hash_of(secret))


def named(db: Connection, name: str) -> Token | None:
    return _live(db, tokens.c.name == name)


def _live(db: Connection, which: sa.ColumnElement[bool]) -> Token | None:
    live = sa.select(tokens).where(which, tokens.c.revoked_at.is_(None))
    found = db.execute(live).mappings().first()
    return Token(**found) if found else None


def listing(db: Connection) -> list[Token]:
    return [Token(**row) for row in db.execute(sa.select(tokens).order_by(tokens.c.id)).mappings()]


def revoke(db: Connection, name: str) -> None:
    at = sa.func.coalesce(tokens.c.revoked_at, sa.literal(now(), tokens.c.revoked_at.type))
    if not db.execute(tokens.update().where(tokens.c.name == name).values(revoked_at=at)).rowcount:
        raise NotFoundError(f'there is no token "{name}"')
