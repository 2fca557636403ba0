import re

import numpy as np
import pytest

from examples import demo, graph, ranking


def accuracies(capsys):
    return [float(number) for number in re.findall(r"accuracy ([\d.]+)%", capsys.readouterr().out)]


def test_the_demo_learns_as_well_as_stock(capsys):
    demo.main(epochs=3)
    ours, stock = accuracies(capsys)
    assert ours > 75
    assert ours == pytest.approx(stock, abs=1)


@pytest.mark.parametrize("kind", ["gcn", "gat"])
def test_a_graph_network_finds_planted_communities(kind, tmp_path, capsys):
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    edges = np.stack(
        [np.arange(900) % 300, 3 * rng.integers(100, size=900) + np.arange(900) % 3], 1
    )
    np.savez(
        tmp_path / "graph.npz",
        features=rng.random((300, 30)) < np.where(np.arange(30) % 3 == labels[:, None], 0.3, 0.1),
        labels=labels,
        edges=np.concatenate([edges, edges[:, ::-1]]),
        train=np.arange(60),
        validation=np.arange(60, 120),
        test=np.arange(120, 300),
    )
    graph.main([kind, str(tmp_path / "graph.npz"), "--epochs=60"])
    assert [accuracy > 90 for accuracy in accuracies(capsys)] == [True, True]


def test_the_ranking_model_learns_and_serves(capsys):
    ranking.main(count=20_000)
    auc, liked, other = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out))
    assert auc > 0.85
    assert liked > 0.5 > other
