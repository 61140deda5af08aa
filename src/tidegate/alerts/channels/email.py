"""Email, through a connection of the SMTP provider's type `smtp`."""

import re
from contextlib import closing, suppress
from functools import cache
from typing import TYPE_CHECKING

from tidegate.alerts.channels import NotForRecipient, Notification, NotSent, Recipients, Refused, timeout_of

if TYPE_CHECKING:
    from email.message import EmailMessage

    from jinja2 import Environment

    from tidegate.config.connections import Connection

RECIPIENTS = Recipients(
    "Who is written to, through the connection `smtp_default`.",
    pattern=r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+",
    expected="an email address. Write a list, like [a@example.com]",
)
FIRST_PERMANENT_CODE = 500


def connection_id(to: str) -> str:
    return "smtp_default"


def send(connection: "Connection", notification: Notification) -> None:
    import smtplib
    import ssl

    try:
        _submit(connection, notification)
    except smtplib.SMTPRecipientsRefused as error:
        [(code, reply)] = error.recipients.values()
        raise NotForRecipient(_answered("the address", code, reply)) from None
    except smtplib.SMTPDataError as error:
        # A 4xx asks for a later try.
        failure = Refused if error.smtp_code >= FIRST_PERMANENT_CODE else NotForRecipient
        raise failure(_answered("the message", error.smtp_code, error.smtp_error)) from None
    except smtplib.SMTPResponseException as error:
        steps = {smtplib.SMTPAuthenticationError: "the password", smtplib.SMTPSenderRefused: "the sender"}
        step = next((name for kind, name in steps.items() if isinstance(error, kind)), "the session")
        raise NotSent(_answered(step, error.smtp_code, error.smtp_error)) from None
    except smtplib.SMTPNotSupportedError as error:
        raise NotSent(str(error)) from None
    except ssl.SSLCertVerificationError:
        raise NotSent("The mail server's certificate is not trusted, or is for another name.") from None
    except OSError as error:
        raise NotSent(f"The mail server cannot be reached ({type(error).__name__}).") from None


def _answered(step: str, code: int, reply: bytes | str) -> str:
    """Only the reply's codes, since its words may quote the log-in or the message."""
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    codes = [str(code), *re.findall(r"^\d\.\d+\.\d+", text)]
    return f"The mail server answered {' '.join(codes)} to {step}."


def _submit(connection: "Connection", notification: Notification) -> None:
    import smtplib
    import ssl

    extras = connection.extras
    login = connection.login or ""
    sender = extras.get("from_email") or (login if "@" in login else f"tidegate@{connection.host}")
    if extras.get("auth_type", "basic") != "basic":
        raise NotSent("The connection 'smtp_default' must log in with a password: `auth_type` is not basic.")
    context = None if extras.get("ssl_context") == "none" else ssl.create_default_context()
    host, port = connection.host or "", connection.port or 0
    timeout = timeout_of(connection)
    is_plain = _is_on(extras.get("disable_ssl"))
    with closing(
        smtplib.SMTP(host, port, timeout=timeout)
        if is_plain
        else smtplib.SMTP_SSL(host, port, timeout=timeout, context=context)
    ) as server:
        if is_plain and not _is_on(extras.get("disable_tls")):
            server.starttls(context=context)
        if connection.login and connection.password:
            server.login(connection.login, connection.password)
        server.send_message(_compose(sender, notification))
        # The message is taken, so a failed goodbye must not have it sent again.
        with suppress(OSError):
            server.quit()


def _is_on(flag: object) -> bool:
    """The text "false" must not turn encryption off."""
    return str(flag).lower() in ("true", "1")


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, select_autoescape

    loader = PackageLoader(__package__)
    return Environment(loader=loader, autoescape=select_autoescape(), trim_blocks=True, lstrip_blocks=True)


def _compose(sender: str, notification: Notification) -> "EmailMessage":
    from email.message import EmailMessage
    from email.utils import format_datetime

    mail = EmailMessage()
    mail["Subject"] = " ".join(notification.message.headline.split())
    mail["From"], mail["To"] = sender, notification.to
    mail["Date"] = format_datetime(notification.written_at)
    # The same on every try, so that a mailbox can drop a copy that arrives twice.
    mail["Message-ID"] = f"<{notification.id}@tidegate>"
    mail["Auto-Submitted"] = "auto-generated"
    text, html = (
        _templates().get_template(name).render(message=notification.message)
        for name in ("email.txt", "email.html")
    )
    mail.set_content(text, cte="quoted-printable")
    mail.add_alternative(html, subtype="html", cte="quoted-printable")
    return mail
