from typing import Literal

from pydantic import BaseModel, Field


class Finding(BaseModel):
    subject: str = Field(examples=["MongoDB"])
    status: Literal["ok", "unused", "warning", "error"]
    detail: str
    fix: str | None = None


def ok(subject: str, detail: str) -> Finding:
    return Finding(subject=subject, status="ok", detail=detail)


def unused(subject: str, detail: str) -> Finding:
    return Finding(subject=subject, status="unused", detail=detail)


def warning(subject: str, detail: str, fix: str) -> Finding:
    return Finding(subject=subject, status="warning", detail=detail, fix=fix)


def error(subject: str, detail: str, fix: str) -> Finding:
    return Finding(subject=subject, status="error", detail=detail, fix=fix)
