from app.kit.clock import now
from app.outputs.notifications.formats import for_email
from app.outputs.notifications.notices import Notice


def test_a_task_id_with_a_line_break_stays_within_the_subject():
    notice = Notice(event="failure", at=now(), task_id="nightly\nreport", task_name="Nightly", detail="")
    mail = for_email(notice, None, "1", "agents@example.com", "owner@example.com")
    assert mail["Subject"] == r"A run failed: nightly\nreport"
