"""Sets up a real Gitea in the working folder, and becomes it. It takes PROGRAM, ADDRESS and URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

USERS = ("owner", "withy", "stranger")
PASSWORD = "only-for-this-test"
NOBODY = 65534
SETTINGS = """WORK_PATH = {folder}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback, private
"""


def main(program: str, address: str, url: str) -> None:
    folder = Path.cwd()
    host, port = address.split(":")
    settings = SETTINGS.format(folder=folder, host=host, port=port, url=url)
    (folder / "app.ini").write_text(settings)
    # Gitea does not run as root, and another user may not reach the program where it is.
    if os.geteuid() == 0:
        program = str(shutil.copy(program, folder))
        for path in (folder, folder / "app.ini"):
            os.chown(path, NOBODY, NOBODY)
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    os.environ.update(HOME=str(folder), USER="forge")
    gitea = [program, "--config", str(folder / "app.ini")]
    subprocess.run([*gitea, "migrate"], check=True)
    for name in USERS:
        account = f"--username={name} --email={name}@example.com --password={PASSWORD}"
        create = f"admin user create {account} --must-change-password=false"
        subprocess.run([*gitea, *create.split()], check=True)
    os.execv(program, [*gitea, "web"])


if __name__ == "__main__":
    main(*sys.argv[1:])
