"""The kubelet's part: a rendered pod's volumes as folders, and its containers' variables."""

import re
import tempfile
from pathlib import Path

NAME = "r-ab-exporter-0"


class Pod:
    """`secrets` maps each Secret's name to its data."""

    def __init__(self, manifests, folder, secrets=None):
        self.manifests = manifests
        self._folder = folder
        self._secrets = secrets or {}
        self.update(manifests)

    def volume(self, name):
        folder = self._folder / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def update(self, manifests):
        for volume in self.manifests.pod["volumes"]:
            if source := volume.get("configMap"):
                files = manifests.all("ConfigMap")[source["name"]]["data"]
            elif source := volume.get("secret"):
                data = self._secrets[source["secretName"]]
                files = {item["path"]: data[item["key"]] for item in source["items"]}
            else:
                continue
            _project(files, self.volume(volume["name"]))

    def mounts(self, container):
        """Each mount, and the folder that stands for its volume."""
        return [(mount, self.volume(mount["name"])) for mount in container["volumeMounts"]]

    def env(self, container):
        env = {}
        for variable in container.get("env", []):
            match variable:
                case {"value": text}:
                    value = re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)
                case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                    value = self._secrets[name][key]
                case _:
                    assert variable["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
                    value = NAME
            env[variable["name"]] = value
        return env

    def outside_a_container(self, name="ab-exporter"):
        """A container's arguments and variables, with its mounts linked under a new root."""
        container = self.manifests.container(name)
        root, paths = tempfile.mkdtemp(dir=self._folder), []
        for mount, folder in self.mounts(container):
            paths.append(re.escape(mount["mountPath"]))
            link = Path(root + mount["mountPath"])
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(folder)

        def moved(text):
            return re.sub(f"(^|=)({'|'.join(paths)})", rf"\1{root}\2", text)

        env = {name: moved(value) for name, value in self.env(container).items()}
        return [moved(argument) for argument in container.get("args", [])], env


def _project(files, folder):
    """As the kubelet does: each file is a link through `..data`, which is swapped at once."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    version.chmod(0o755)
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    for link in folder.iterdir():
        if not link.exists():
            link.unlink()
