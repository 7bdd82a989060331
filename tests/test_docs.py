"""Run every example in the README and the manual, each page in a folder of its own."""

import doctest
import re
import shlex

import dask.array as da
import numpy as np
import pytest
import s3fs

import daskops as do
from daskops.cli import main
from tests.helpers import ROOT
from tests.servers import s3_options

PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search("```(python|pycon|console)", path.read_text())
]
NEEDS_TORCH = re.compile(r"\.to_torch\(")  # those examples are left to tests/training


@pytest.fixture
def my_bucket(s3_port, monkeypatch):
    """A server on loopback, which s3fs finds through the environment, in workers too."""
    options = s3_options(s3_port)
    s3fs.S3FileSystem(**options).call_s3("create_bucket", Bucket="my-bucket")
    monkeypatch.setenv("AWS_ENDPOINT_URL", options["endpoint_url"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", options["key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", options["secret"])
    s3fs.S3FileSystem.clear_instance_cache()
    yield
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    if "s3://" in page.read_text():
        request.getfixturevalue("my_bucket")
    run_examples(page, capsys, has_torch=False)


def run_examples(page, capsys, has_torch):
    names = {"__name__": "__main__"}
    is_recipe = page.name == "index.md"  # each is a whole program
    blocks = re.findall(r"```(python|pycon|console)\n(.*?)```", page.read_text(), re.DOTALL)
    for language, code in blocks:
        needs_torch = bool(NEEDS_TORCH.search(code))
        if needs_torch != has_torch and (needs_torch or is_recipe):
            continue
        if language == "pycon":
            examples = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            assert not doctest.DocTestRunner(verbose=False).run(examples, clear_globs=False).failed
            names = examples.globs
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), dict(names) if is_recipe else names)
            continue
        for command, expected in re.findall(
            r"^\$ daskops (.*)\n((?:(?!\$).*\n)*)", code, re.MULTILINE
        ):
            capsys.readouterr()
            assert main(shlex.split(command)) == 0
            printed = capsys.readouterr().out
            assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), (
                printed
            )


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(do.__all__)
    assert all(getattr(do, name).__doc__ for name in listed)


@pytest.mark.parametrize("convert", [np.array, da.from_array])
def test_the_equivalents_of_tf_ragged(convert):
    """The answers follow TensorFlow's definitions, in which an id may have no values."""
    page = (ROOT / "docs/other-libraries.md").read_text()
    ours = {theirs: code for code, theirs in re.findall(r"^\| `(.*?)` \| `(.*?)`", page, re.M)}
    names = {"v": [4, 2, 5], "ids": [0, 0, 2], "splits": [0, 2, 2, 3]}
    names = {name: convert(np.array(values)) for name, values in names.items()}
    names |= {"np": np, "do": do, "k": 4, "a": do.tensor_list([[4, 2], [], [5]])}
    for theirs, expected in {
        "a.row_splits": [0, 2, 2, 3],
        "a.value_rowids()": [0, 0, 2],
        "RaggedTensor.from_row_splits(v, splits)": [[4, 2], [], [5]],
        "RaggedTensor.from_value_rowids(v, ids, k)": [[4, 2], [], [5], []],
        "tf.math.segment_sum(v, ids)": [6, 0, 5],
        "tf.math.segment_prod(v, ids)": [8, 1, 5],
        "tf.math.segment_mean(v, ids)": [3, 0, 5],
        "tf.math.segment_max(v, ids)": [4, 0, 5],
        "tf.math.segment_min(v, ids)": [2, 0, 5],
    }.items():
        assert [row.tolist() for row in eval(ours[theirs], names).compute()] == expected, theirs
