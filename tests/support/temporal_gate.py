"""What stands before a secured Temporal, at the wire: TLS, client certificates, and API keys."""

import asyncio
import ssl
from contextlib import asynccontextmanager, closing, suppress
from socketserver import ThreadingTCPServer
from threading import Thread

import trustme
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived
from temporalio.service import RPCStatusCode

EMPTY_MESSAGE = bytes(5)


class Authority:
    """A private certificate authority. Its `settings` make a client trust it, and `client` identify itself."""

    def __init__(self, folder):
        folder.mkdir()
        self._authority = trustme.CA()
        client = self._authority.issue_cert("client.example.com")
        self._authority.cert_pem.write_to_path(folder / "ca.crt")
        client.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        client.private_key_pem.write_to_path(folder / "tls.key")
        self.settings = {"TEMPORAL_TLS_SERVER_CA_CERT_PATH": str(folder / "ca.crt")}
        self.client = {
            "TEMPORAL_TLS_CLIENT_CERT_PATH": str(folder / "tls.crt"),
            "TEMPORAL_TLS_CLIENT_KEY_PATH": str(folder / "tls.key"),
        }

    def server_context(self, *, mutual=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["h2"])
        self._authority.issue_cert("127.0.0.1").configure_cert(context)
        if mutual:
            self._authority.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context


@asynccontextmanager
async def behind_tls(address, context):
    """Yields the address at which the real Temporal at `address` is reached through TLS."""

    async def copy(reader, writer):
        with suppress(OSError), closing(writer):
            while chunk := await reader.read(2**16):
                writer.write(chunk)

    async def relay(reader, writer):
        from_temporal, to_temporal = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(copy(reader, to_temporal), copy(from_temporal, writer))

    with closing(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


class Refuser(ThreadingTCPServer):
    """Answers each call with a gRPC status. It has threads because asyncio sends no TLS alert, as Temporal does.

    Temporal Cloud refuses the call with which a client connects. A server of one's own (`greets`) lets that one by.
    """

    daemon_threads = True

    def __init__(self, context, status=RPCStatusCode.UNAUTHENTICATED, *, greets=False):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.presented = set()  # Authorization headers
        self._context, self._status, self._greets = context, status, greets

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        with suppress(OSError), self._context.wrap_socket(request.dup(), server_side=True) as secured:
            connection = H2Connection(H2Configuration(client_side=False, header_encoding="ascii"))
            connection.initiate_connection()
            while chunk := secured.recv(2**16):
                for event in connection.receive_data(chunk):
                    if isinstance(event, RequestReceived):
                        self._answer(connection, event.stream_id, dict(event.headers))
                secured.sendall(connection.data_to_send())
        with suppress(OSError):
            while request.recv(2**16):  # closing with bytes unread would reset the connection, and lose the alert
                pass

    def _answer(self, connection, stream, headers):
        self.presented.add(headers.get("authorization"))
        connection.send_headers(stream, [(":status", "200"), ("content-type", "application/grpc")])
        status = self._status
        if self._greets and headers[":path"].endswith("/GetSystemInfo"):
            connection.send_data(stream, EMPTY_MESSAGE)
            status = RPCStatusCode.OK
        connection.send_headers(stream, [("grpc-status", str(status.value))], end_stream=True)
