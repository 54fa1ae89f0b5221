"""scripts/refresh_tables.py, against an index in a local folder."""

import json
import runpy
import shutil

from kit.environment import ROOT, write_files


def test_the_refresh_script_adds_a_pin_from_package_metadata(tmp_path, capsys):
    script = runpy.run_path(str(ROOT / "scripts" / "refresh_tables.py"))
    pages = {f"{name}/json": {"releases": {}} for name in script["PINNING"]}
    pages["torch/json"] = {"releases": {"2.14.1": [1], "2.99.0": [1]}}
    pages["xformers/json"] = {"releases": {"0.0.99": [1]}}
    pages["xformers/0.0.99/json"] = {"info": {"requires_dist": ["numpy", "torch==2.14.1"]}}
    write_files(tmp_path, {name: json.dumps(page) for name, page in pages.items()})
    folder = shutil.copytree(script["KNOWLEDGE"], tmp_path / "knowledge")
    script["main"](tmp_path.as_uri(), folder)
    assert (
        json.loads((folder / "companions.json").read_text())["packages"]["xformers"]["for_torch"]["2.14.1"]
        == "==0.0.99"
    )
    assert "torch.json lacks: 2.99.0" in capsys.readouterr().out
