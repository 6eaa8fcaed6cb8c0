"""Maven, Gradle and Node reach an allowed host through the gateway, with nothing to configure."""

import ssl

from harness import programs
from harness.case import ProjectCase, command
from harness.project import withy_binary, write
from harness.server import leave_network
from stand_ins.registry import Registry, maven_files, registry

QUICK = True

# Java never asks a proxy for 127.*. This address exists only in the group's own network.
HOST = "192.0.2.7"
ALLOWED = {"hosts": [HOST]}
TRUST = "-Djavax.net.ssl.trustStore=$PWD/trust.p12 -Djavax.net.ssl.trustStorePassword=public"

POM = """<project><modelVersion>4.0.0</modelVersion>
    <groupId>test</groupId><artifactId>app</artifactId><version>1.0</version>
    <repositories><repository><id>central</id><url>{url}/maven</url></repository></repositories>
    <pluginRepositories><pluginRepository>
        <id>central</id><url>{url}/maven</url>
    </pluginRepository></pluginRepositories></project>"""
MIRROR = """<settings><mirrors><mirror>
    <id>company</id><mirrorOf>*</mirrorOf><url>{url}/maven</url></mirror></mirrors></settings>"""
MAVEN_FILES = {".gitignore": "target\n", "src/main/resources/greeting.txt": "Hello.\n"}
GRADLE_BUILD = """
repositories { maven { url = "URL/maven" } }
configurations { libraries }
dependencies { libraries "test:answer:1.0" }
tasks.register("fetch", Copy) { from configurations.libraries; into "build" }
"""


def setUpModule() -> None:
    withy_binary()
    programs.java()
    programs.maven_goal()
    programs.node()
    leave_network(alias=HOST)


class Downloads(ProjectCase):
    def test_maven_downloads_from_the_repository_that_the_project_names(self) -> None:
        self.prepare(MAVEN_FILES, programs.java())
        packages = self.serve_over_tls()
        packages.files = maven_files(programs.MAVEN_PLUGINS)
        self.made.commit("Add a build", {"pom.xml": POM.format(url=packages.url)})
        self.assert_maven_downloads(packages, TRUST)

    def test_maven_downloads_from_the_mirror_in_the_users_settings(self) -> None:
        closed = POM.format(url=f"https://{HOST}:1")
        self.prepare({**MAVEN_FILES, "pom.xml": closed}, programs.java())
        packages = self.enterContext(registry(HOST))
        packages.files = maven_files(programs.MAVEN_PLUGINS)
        write(self.made.home, {".m2/settings.xml": MIRROR.format(url=packages.url)})
        self.assert_maven_downloads(packages, "")

    def test_gradle_downloads_a_dependency(self) -> None:
        self.prepare({".gitignore": ".gradle\nbuild\n", "settings.gradle": ""}, programs.java())
        packages = self.serve_over_tls()
        packages.files = maven_files(programs.MAVEN_PLUGINS)
        self.made.commit("Add a build", {"build.gradle": GRADLE_BUILD.replace("URL", packages.url)})
        setup = f"gradle --no-daemon --quiet {TRUST} fetch"
        result = self.lands(command("jar -xf build/answer-1.0.jar"), setup=setup, sandbox=ALLOWED)
        self.assertEqual(self.landed(result, "answer.txt"), "42")

    def test_nodes_own_fetch_reaches_an_allowed_host(self) -> None:
        script = "process.stdout.write(await (await fetch(process.argv[2])).text())\n"
        self.prepare({"get.mjs": script}, programs.node(), programs.java())
        plain, secure = self.enterContext(registry(HOST)), self.serve_over_tls()
        plain.files, secure.files = {"/": b"plain, "}, {"/": b"secure"}
        get = "NODE_EXTRA_CA_CERTS=host.pem node get.mjs"
        work = command(f"{get} {plain.url} > got && {get} {secure.url} >> got")
        self.assertEqual(self.landed(self.lands(work, sandbox=ALLOWED), "got"), "plain, secure")

    def assert_maven_downloads(self, packages: Registry, flags: str) -> None:
        setup = f"mvn -B -q {flags} {programs.maven_goal()}"
        result = self.lands(command("cp target/classes/* ."), setup=setup, sandbox=ALLOWED)
        self.assertEqual(self.landed(result, "greeting.txt"), "Hello.\n")
        self.assertRegex(" ".join(packages.served), r"maven-resources-plugin-\S+\.jar")

    def serve_over_tls(self) -> Registry:
        """Real registries take a tunnel. The certificate is committed, as a file and for Java."""
        key = self.made.home / "host.key"
        name = ("-subj", "/CN=registry", "-addext", f"subjectAltName=IP:{HOST}")
        request = ("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *name)
        self.made.call(*request, "-keyout", key, "-out", "host.pem")
        store = ("-keystore", "trust.p12", "-storepass", "public")
        self.made.call("keytool", "-importcert", "-noprompt", "-file", "host.pem", *store)
        self.made.commit("Trust the registry")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.made.repo / "host.pem", key)
        return self.enterContext(registry(HOST, tls=tls))
