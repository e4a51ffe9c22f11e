import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from latchhmm import MIOFHMM, InputError, load, model_file
from latchhmm.data import arguments
from latchhmm.hmm import limits
from latchhmm.hmm.blocks import Block, Gate
from latchhmm.hmm.outputs import AdditiveOutput, NumberOutput
from latchhmm.hmm.structure import Structure
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Comparison, Delay, Event, Value
from tests.hmm.inference.examples import block_of, random_runs, random_steps, random_structure

FIXTURES = Path(__file__).parent / "version_1"
NAMES = [
    "LatchClassifier",
    "LatchClassifier-many",
    "MIOFHMM",
    "MIOFHMM-approximate",
    "IOFHMM",
    "IOHMM",
]
SYMBOLS = ["1", 1, 2.0, False, -0.5, 10**30, "", 'é\n"\ud800', (), ("a", (1, 2.0, True))]
X = [list("xAxBx?"), list("BxA?"), list("xx?")]
JUNK = [None, True, -1, 0, 1, 2, 0.5, 7, 10**9, 10**400, 1e308, "", "latch", "auto"]
JUNK += [[], [[]], [0], [0, 1], [[0, 0]], {}, {"dict": [1]}]


def random_model(rng):
    steps = random_steps(rng, [1])
    loose = [block_of(random_runs(rng, random_structure(rng), steps, 1, 0.4)) for _ in range(2)]
    crisp = Structure.latches(2), rng.integers(0, 3, 1), np.array([[[0.0, 1.0]]])
    blocks = *loose, Block(*crisp), Block(*crisp, gates=(Gate(2, int(rng.integers(2))),))
    n_states = sum(block.structure.n_states for block in blocks)
    symbols = [SYMBOLS[i] for i in rng.permutation(len(SYMBOLS))]
    output = AdditiveOutput(rng.normal(size=(1, 3)), rng.normal(size=(1, n_states, 3)))
    return RuleModel(tuple(symbols[:7]), tuple(symbols[7:]), blocks, output)


def model_of_rules():
    """A number, from a test of each unit."""
    big = Value(events=(np.int64(1),), column="amount", only=Comparison(">", np.float64(5.5)))
    region = Latch(Value(column="region", is_category=True), "first")
    tests = [
        Test(Latch(big, after=(0,), cleared_by=(2,)), Comparison(">=", 2)),
        Test(Latch(Delay(events=(1,), since=0), "most"), Comparison("<", 60), holds=False),
        Test(Latch(Event(), "last"), Comparison("in", among=(0, 2))),
        Test(region, Comparison("in", among=("north", "7"))),
    ]
    output = NumberOutput(np.array([[3e9]]), np.array([[[-2.5], [1e12]]]))
    return RuleModel(
        tuple("abc"), ("seconds",), (), output, (Rule(tuple(tests[:3])), Rule((tests[3],)))
    )


def forge(path, document):
    """Write an edited document with a checksum that fits, so that the other checks are met."""
    document = {name: value for name, value in document.items() if name != "checksum"}
    path.write_text(json.dumps(document | {"checksum": model_file.checksum(document)}))
    return path


def fixture(name):
    return json.loads((FIXTURES / f"{name}.latch").read_text())


@pytest.mark.parametrize("seed", range(10))
def test_a_model_comes_back_to_the_bit_and_symbols_keep_their_types(seed, tmp_path):
    model = random_model(np.random.default_rng(seed))
    model_file.write(
        tmp_path / "m", model_file.Saved("Any", {"a": 1}, model, {}, {"case": "id"}, {"b": [2]})
    )
    saved = model_file.read(tmp_path / "m")
    assert saved._replace(model=None) == ("Any", {"a": 1}, None, {}, {"case": "id"}, {"b": [2]})
    assert repr(saved.model.input_symbols) == repr(model.input_symbols)
    assert repr(saved.model.output_symbols) == repr(model.output_symbols)
    assert_array_equal(saved.model.output.weights, model.output.weights)
    for read, written in zip(saved.model.blocks, model.blocks, strict=True):
        assert (read.structure, read.gates) == (written.structure, written.gates)
        assert_array_equal(read.moves_for(7), written.moves_for(7))
        assert_array_equal(read.initial, written.initial)


def test_rules_and_a_number_come_back(tmp_path):
    model_file.write(tmp_path / "m", model_file.Saved("Any", {}, model := model_of_rules(), {}))
    read = model_file.read(tmp_path / "m").model
    assert (read.rules, type(read.output)) == (model.rules, NumberOutput)
    assert_array_equal(read.output.weights, model.output.weights)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"after":[0]', '"after":[3]', r"rules\[0\].tests\[0\].*from 0 to 2"),
        ('"since":0', '"since":-1', r"tests\[1\].*from 0 to 2"),
        ('"among":[0,2]', '"among":[0,"2"]', r"tests\[2\].*from 0 to 2"),
        ('"operator":">="', '"operator":"in"', "a count in a list"),
        ('"operator":">"', '"operator":"in"', "cannot be tested with"),
        ('"kind":"delay"', '"kind":"eval"', "set_by.kind"),
        ("[[[-2.5],", "[[", "output.weights"),
    ],
)
def test_a_bad_rule_is_named(old, new, message, tmp_path):
    model_file.write(tmp_path / "m", model_file.Saved("Any", {}, model_of_rules(), {}))
    document = json.loads((tmp_path / "m").read_text().replace(old, new))
    with pytest.raises(InputError, match=f"damaged.*{message}"):
        model_file.read(forge(tmp_path / "m", document))


def test_settings_keep_their_types():
    value = [None, {1: 2.0, "1": np.float32(3), ("a", 1): 4}, ("b", np.int64(2))]
    restored = arguments.from_json(json.loads(json.dumps(arguments.to_json(value))))
    assert repr(restored) == "[None, {1: 2.0, '1': 3.0, ('a', 1): 4}, ('b', 2)]"


def test_a_generator_or_a_model_among_the_settings_is_left_out(tmp_path):
    model = MIOFHMM(init=load(FIXTURES / "MIOFHMM.latch"), random_state=np.random.default_rng(0))
    model.fit([["A", "?"]], [[None, "AB"]]).save(tmp_path / "m")
    assert load(tmp_path / "m").get_params() == MIOFHMM().get_params()


@pytest.mark.parametrize("name", NAMES)
def test_files_of_version_1_still_load(name):
    """Each was fitted to say whether A came before B."""
    model = load(FIXTURES / f"{name}.latch")
    predicted = model.predict(X[:2])
    assert type(model).__name__ == name.split("-")[0]
    assert [y if isinstance(y, str) else y[-1] for y in predicted] == ["AB", "BA"]


def test_layout_and_line_endings_do_not_matter(tmp_path):
    text = json.dumps(fixture("IOHMM"), indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "m").write_bytes(text.encode("utf-8-sig"))
    assert load(tmp_path / "m").predict(X) == load(FIXTURES / "IOHMM.latch").predict(X)


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    (tmp_path / "m").write_text('{"format": "latchhmm model", "version": 4, "anything": 0}')
    with pytest.raises(InputError, match=r"version 4.*Upgrade"):
        load(tmp_path / "m")


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b"case,event\n", pickle.dumps({}), b'{"a": "latchhmm model"}']
)
def test_other_files_are_told_apart(content, tmp_path):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(InputError, match="is not a latchhmm model file"):
        load(tmp_path / "m")


def test_unreadable_deep_and_huge_files_are_refused(tmp_path, monkeypatch):
    for path in tmp_path, tmp_path / "absent":
        with pytest.raises(InputError, match="cannot read"):
            load(path)
    (tmp_path / "m").write_text('{"format": "latchhmm model", "a": ' + "[" * 100_000)
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "m")
    monkeypatch.setattr(limits, "FILE_BYTES", 100)
    with pytest.raises(InputError, match="larger than"):
        load(FIXTURES / "IOHMM.latch")


def test_a_model_that_could_not_be_read_is_not_written(tmp_path):
    (tmp_path / "m").write_text("old")
    model = random_model(np.random.default_rng(0))
    model.output.bias[0, 0] = np.nan
    with pytest.raises(InputError, match="cannot write"):
        model_file.write(tmp_path / "m", model_file.Saved("Any", {}, model, {}))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("block", "name", "value", "message"),
    [
        (2, "inputs", [7], "from 0 to 6"),
        (2, "inputs", [-1], r"inputs\[0\].*>= 0"),
        (0, "inputs", [0, 2, 1], "ascending"),
        (2, "moves", [[[0.5, 0.6]]], "sum to 1"),
        (2, "moves", [[[0, True]]], r"moves\[0\]\[0\]\[1\].*bool"),
        (2, "moves", [[0, 1]], r"moves\[0\].*length"),
        (2, "components", [["latch", 3]], "output.weights"),
        (2, "components", [["latch", 10**9]], "components.*<= 2048"),
        (2, "components", [["latch", 2]] * 17, "components.*<= 16"),
        (2, "components", [["eval", 2]], "components.*eval"),
        (2, "surprise", 1, "unknown field `surprise`"),
        (3, "gates", [[3, 0]], "earlier, crisp block"),
        (3, "gates", [[0, 0]], "earlier, crisp block"),
        (3, "gates", [[2, 2]], "a state of"),
        (3, "moves", [[[0.5, 0.5]]], "has gates but is not crisp"),
    ],
)
def test_a_bad_block_is_named(block, name, value, message, tmp_path):
    model_file.write(
        tmp_path / "m", model_file.Saved("Any", {}, random_model(np.random.default_rng(0)), {})
    )
    document = json.loads((tmp_path / "m").read_text())
    document["model"]["blocks"][block][name] = value
    with pytest.raises(InputError, match=f"damaged.*{message}"):
        model_file.read(forge(tmp_path / "m", document))


def test_a_small_file_cannot_ask_for_huge_tables(tmp_path):
    document = fixture("IOHMM")
    block = {"components": [["free", 2]] * 14, "inputs": [], "moves": []}
    output = {"table": [[[1]] * 2**14]}
    document["model"] |= {"output_symbols": [0], "blocks": [block], "output": output}
    with pytest.raises(InputError, match="tables of more than"):
        load(forge(tmp_path / "m", document))


def test_no_damaged_byte_goes_unnoticed(tmp_path):
    rng, whole = np.random.default_rng(0), (FIXTURES / "MIOFHMM.latch").read_bytes().rstrip()
    n_refused = 0
    for at in rng.integers(0, len(whole), 300):
        byte = bytes([rng.choice(list(b'0189-.e,:"[]{}\0\xff'))])
        for content in whole[:at], whole[:at] + byte + whole[at + 1 :]:
            (tmp_path / "m").write_bytes(content)
            try:
                load(tmp_path / "m")
            except InputError:
                n_refused += 1
            else:
                assert json.loads(content) == json.loads(whole)
    assert n_refused > 550


def mutate(rng, document):
    """Replace, remove or repeat one value, at any depth."""
    parent = document
    while True:
        key = list(parent if isinstance(parent, dict) else range(len(parent)))[
            rng.integers(len(parent))
        ]
        key = "model" if parent is document and rng.random() < 0.5 else key
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.85):
            break
        parent = parent[key]
    if (draw := rng.random()) < 0.15:
        del parent[key]
    elif draw < 0.3 and isinstance(parent, list):
        parent.append(parent[key])
    else:
        parent[key] = JUNK[rng.integers(len(JUNK))]


@pytest.mark.filterwarnings("ignore::latchhmm.LatchWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_forged_file_is_refused_or_gives_a_sound_model(name, tmp_path):
    rng, original, n_refused = np.random.default_rng(0), fixture(name), 0
    for _ in range(150):
        mutate(rng, document := copy.deepcopy(original))
        try:
            model = load(forge(tmp_path / "m", document))
        except InputError:
            n_refused += 1
            continue
        assert_allclose(np.vstack(model.predict_proba(X)).sum(axis=1), 1)
    assert 75 < n_refused < 150
