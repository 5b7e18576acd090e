"""Made-up packages for each package manager, and the script that installs them into `out`.

A publisher takes the registry's folder and each package's content, and gives that script.
"""

import base64
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

HOST = "registry.test"
SITE = f"https://{HOST}"


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        data if isinstance(data, bytes) else (data if isinstance(data, str) else json.dumps(data)).encode()
    )
    return path.read_bytes()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tar(files, mode="w:gz"):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        for name, data in files.items():
            member, data = tarfile.TarInfo(name), data if isinstance(data, bytes) else data.encode()
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def wheels(root, contents):
    for name, data in contents.items():
        out, info, file = io.BytesIO(), f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
        with zipfile.ZipFile(out, "w") as wheel:
            for path, text in {
                f"{name}/data": data,
                f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
                f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                f"{info}/RECORD": "",
            }.items():
                wheel.writestr(zipfile.ZipInfo(path), text)
        digest = sha256(write(root / "files" / file, out.getvalue()))
        write(root / "simple" / name / "index.html", f'<a href="../../files/{file}#sha256={digest}">{file}</a>')


def pip(root, contents):
    wheels(root, contents)
    options = f"--isolated --disable-pip-version-check --no-compile --no-cache-dir -i {SITE}/simple --target out"
    return f"{sys.executable} -m pip install {options} {' '.join(contents)}"


def uv(root, contents):
    wheels(root, contents)
    project = (
        f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3"\ndependencies = {json.dumps([*contents])}'
    )
    options = f"-q --no-cache --python {sys.executable} --default-index {SITE}/simple"
    frozen = "$(test -e uv.lock && echo --frozen)"
    keep = "mkdir out; cp -r uv.lock .venv/lib/*/site-packages/p*[0-9] out"
    return f"echo '{project}' >pyproject.toml; uv sync {options} {frozen}; {keep}"


def npm(root, contents):
    for name, data in contents.items():
        about, path = {"name": name, "version": "1.0.0"}, f"npm/{name}/-/{name}-1.0.0.tgz"
        file = write(root / path, tar({"package/data": data, "package/package.json": json.dumps(about)}))
        dist = {
            "tarball": f"{SITE}/{path}",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(file).digest()).decode(),
        }
        document = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": about | {"dist": dist}}}
        write(root / "npm" / name / "index.json", document)
    project = json.dumps({"name": "app", "dependencies": dict.fromkeys(contents, "1.0.0")})
    command = "$(test -e package-lock.json && echo ci || echo install)"
    options = f"--registry {SITE}/npm/ --no-audit --no-fund --no-update-notifier --fetch-retries 0 --cache cache"
    return f"echo '{project}' >package.json; npm {command} {options}; mkdir out; mv package-lock.json node_modules out"


def cargo(root, contents):
    write(root / "index/config.json", {"dl": SITE + "/crates/{crate}-{version}.crate"})
    for name, data in contents.items():
        files = {"data": data, "src/lib.rs": "", "Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.0"\n'}
        file = write(
            root / f"crates/{name}-1.0.0.crate", tar({f"{name}-1.0.0/{path}": it for path, it in files.items()})
        )
        release = {"name": name, "vers": "1.0.0", "deps": [], "cksum": sha256(file), "features": {}, "yanked": False}
        write(root / "index" / name[:2] / name[2:4] / name, release)
    needs = "".join(f'{name} = {{ version = "1", registry = "ours" }}\n' for name in contents)
    project = (
        f'[package]\nname = "app"\nversion = "1.0.0"\n[lib]\npath = "lib.rs"\n[workspace]\n[dependencies]\n{needs}'
    )
    settings = f"CARGO_HOME=$PWD/cache CARGO_REGISTRIES_OURS_INDEX=sparse+{SITE}/index/"
    return f"echo '{project}' >Cargo.toml; touch lib.rs; {settings} cargo vendor -q out; mv Cargo.lock out"


def conda(root, contents):
    listed = {}
    for name, data in contents.items():
        about = {"name": name, "version": "1.0", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
        paths = [
            {"_path": f"share/{name}", "path_type": "hardlink", "sha256": sha256(data), "size_in_bytes": len(data)}
        ]
        files = {f"share/{name}": data, "info/index.json": json.dumps(about)}
        files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
        file = write(root / f"channel/noarch/{name}-1.0-0.tar.bz2", tar(files, "w:bz2"))
        listed[f"{name}-1.0-0.tar.bz2"] = about | {"sha256": sha256(file), "size": len(file)}
    for folder, packages in {"noarch": listed, "linux-64": {}, "linux-aarch64": {}}.items():
        write(root / "channel" / folder / "repodata.json", {"info": {"subdir": folder}, "packages": packages})
    options = f"-qy --no-rc -r $PWD/cache -p $PWD/env --override-channels -c {SITE}/channel"
    return f"micromamba create {options} {' '.join(contents)}; mv env/share out"


def apt(root, contents):
    listed = ""
    for name, data in contents.items():
        control = f"Package: {name}\nVersion: 1+a~b\nArchitecture: all\nMaintainer: nobody\nDescription: none\n"
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "DEBIAN/control"), control)
            write(Path(folder, name), data)
            path = root / f"debian/pool/{name}_1+a~b_all.deb"
            path.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run(["dpkg-deb", "-Zgzip", "-b", folder, path], check=True, capture_output=True, timeout=60)
        file = path.read_bytes()
        listed += f"{control}Filename: ./pool/{path.name}\nSize: {len(file)}\nSHA256: {sha256(file)}\n\n"
    index = write(root / "debian/Packages", listed)
    write(
        root / "debian/Release",
        f"Date: Mon, 01 Jan 2024 00:00:00 UTC\nSHA256:\n {sha256(index)} {len(index)} Packages\n",
    )
    settings = 'Dir "%s/"; Dir::State::status "/dev/null"; APT::Sandbox::User "root";'
    return (
        f"mkdir -p etc/apt/apt.conf.d etc/apt/preferences.d var/lib/apt/lists/partial var/cache/apt out; printf '{settings}' $PWD >apt.conf; "
        f"echo 'deb [trusted=yes] http://{HOST}/debian ./' >etc/apt/sources.list; export APT_CONFIG=$PWD/apt.conf; "
        f"apt-get -qq update; cd out; apt-get -qq download {' '.join(contents)}"
    )


def hf(root, contents):
    for name, data in contents.items():
        write(root / f"org/model/resolve/main/{name}.bin", data)
        write(root / f"cdn/{sha256(data)}.blob", data)
    download = "from huggingface_hub import hf_hub_download as get; import shutil, sys\n"
    download += "for name in sys.argv[1:]: shutil.copy(get('org/model', name + '.bin'), 'out/' + name)"
    python = "$(dirname $(realpath $(command -v hf)))/python"
    first, *rest = contents
    return (
        f"export HF_ENDPOINT={SITE} HF_HOME=$PWD/cache HF_HUB_DISABLE_UPDATE_CHECK=1; mkdir out; "
        f'hf download org/model {first}.bin --local-dir one; mv one/{first}.bin out; {python} -c "{download}" {" ".join(rest)}'
    )


def skopeo(root, contents):
    def blob(kind, data):
        write(root / f"cdn/{sha256(data)}.blob", data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{sha256(data)}", "size": len(data)}

    layers = [blob("layer.v1.tar", tar({name: data}, "w")) for name, data in contents.items()]
    config = {
        "architecture": "amd64",
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [it["digest"] for it in layers]},
    }
    manifest = {"schemaVersion": 2, "config": blob("config.v1+json", json.dumps(config).encode()), "layers": layers}
    write(root / "image.manifest", manifest)
    return f"skopeo --insecure-policy copy -q ${{SOURCE:-docker://{HOST}/team/app:1}} dir:out"


PUBLISHERS = {publisher.__name__: publisher for publisher in (pip, uv, npm, cargo, conda, apt, hf, skopeo)}
PROGRAMS = {"pip": sys.executable, "conda": "micromamba", "apt": "apt-get"}
