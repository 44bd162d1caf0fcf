import pytest
from helpers import cli, cli_json, refusal


@pytest.fixture
def config(tmp_path):
    def written(text, encoding="utf-8"):
        (tmp_path / "uosr.toml").write_text(text, encoding=encoding)
        return tmp_path / "uosr.toml"

    return written


def test_a_config_is_the_same_as_its_options(folder, config):
    typed = cli_json(
        "evaluate", folder, "-m", "knn", "--seed", 3, "--balanced", "--unknown-share", 0.1
    )
    text = '[evaluate]\nmethod = ["knn"]\nseed = 3\nbalanced = true\nunknown-share = 0.1'
    text += "\n[fit]\nseed = 9"
    assert cli_json("evaluate", folder, "--config", config(text)) == typed
    assert cli_json("--config", config(text), "evaluate", folder) == typed
    loose = (
        '[Evaluate]\r\n\r\nMethod = "knn"\r\nseed = "3"\r\nbalanced = true\r\nunknown_share = 0.1'
    )
    assert cli_json("evaluate", folder, "--config", config(loose, "utf-8-sig")) == typed


def test_the_command_line_wins(folder, config):
    path = config('[evaluate]\nmethod = ["knn", "energy"]\nseed = 3\nformat = "latex"')
    report = cli_json("evaluate", folder, "--config", path, "-m", "msp", "--seed", 4)
    assert report == cli_json("evaluate", folder, "-m", "msp", "--seed", 4)


def test_a_config_can_give_what_is_required(folder, config, tmp_path):
    target = tmp_path / "rule.uosr"
    cli(
        "fit",
        "--config",
        config(f"[fit]\nrun = '{folder}'\nmethod = 'msp'\ncoverage = 0.8\noutput = '{target}'"),
    )
    assert target.exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[evaluate]\nmethods = 'msp'", "unknown key 'methods'. Did you mean method?"),
        ("[fit]\nmax-rsk = 0.1", "[fit] has the unknown key"),
        ("[evaluat]", "Did you mean evaluate?"),
        ("seed = 1", "outside any table"),
        ("[evaluate]\nseed = 1.5", "seed cannot be 1.5"),
        ("[evaluate]\nseed = [1, 2]", "takes one value"),
        ("[evaluate]\ntune = true", "tune cannot be True"),
        ("[evaluate]\nformat = 'word'", "format cannot be 'word'"),
        ("[evaluate]\nbalanced = 'no'", "true or false"),
        ("[evaluate]\nseed = 1\nSeed = 2", "twice"),
        ("[evaluate]\nconfig = 'other.toml'", "unknown key"),
        ("[evaluate]\nmethod = msp", "line 2"),
    ],
)
def test_a_bad_config_is_refused(text, words, config):
    message = refusal("evaluate", "--config", config(text))
    assert words in message
    assert "uosr.toml" in message


def test_a_config_is_an_input_like_any_other(folder, config):
    path = config("[evaluate]\nmethod = 'msp'")
    assert "input" in refusal("evaluate", folder, "--config", path, "-o", path)
    assert "cannot read" in refusal("evaluate", folder, "--config", "absent.toml")
