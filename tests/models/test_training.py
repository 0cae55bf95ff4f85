import pytest
import torch
from scipy.stats import mannwhitneyu

import gcn_models
from gcn_models import Recipe, Trained
from gcn_models.training.links import area_under_curve
from tests.devices import DEVICES

QUICK = Recipe(epochs=30)


def communities():
    """Two groups of 40 nodes, linked mostly among themselves."""
    labels = torch.arange(80) // 40
    edges = torch.cat(
        [torch.randint(40, (2, 150)), 40 + torch.randint(40, (2, 150)), torch.randint(80, (2, 10))],
        1,
    )
    return torch.eye(80), torch.cat([edges, edges.flip(0)], 1), labels


def same_weights(a, b):
    return all(
        map(torch.equal, *(each.model.state_dict().values() for each in (a, b)), strict=True)
    )


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_repeats_and_test_labels_are_never_read(device):
    x, edges, labels = communities()
    train, validation, test = gcn_models.split_indices(labels, (0.2, 0.5), seed=0)
    spoiled, state = labels.index_fill(0, test, -1), torch.get_rng_state()

    def trained(y, seed):
        return gcn_models.train_node_classifier(
            x, edges, y, train, validation, recipe=QUICK, seed=seed, device=device
        )

    first = trained(labels, 1)
    assert torch.equal(state, torch.get_rng_state())
    assert (first.model(x, edges).argmax(1) == labels)[test].float().mean() > 0.9
    assert same_weights(first, trained(spoiled, 1))
    assert not same_weights(first, trained(labels, 2))


@pytest.mark.parametrize("device", DEVICES)
def test_link_and_graph_training_repeat_too(device):
    x, edges, _ = communities()
    split, options = gcn_models.split_edges(edges, 80), {"recipe": QUICK, "device": device}
    assert same_weights(*(gcn_models.train_link_predictor(x, split, **options) for _ in range(2)))
    graphs = [(torch.rand(9, 3), torch.randint(9, (2, 30))) for _ in range(40)]
    data = (graphs, torch.arange(40) % 2, torch.arange(30), torch.arange(30, 40))
    assert same_weights(*(gcn_models.train_graph_classifier(*data, **options) for _ in range(2)))


def test_splits_are_disjoint_stratified_and_leave_out_the_unlabelled():
    labels = torch.tensor([0] * 60 + [1] * 20 + [-1] * 20)
    parts = gcn_models.split_indices(labels, (0.2, 0.2), seed=3)
    assert sorted(torch.cat(parts).tolist()) == list(range(80))
    assert [labels[part].bincount().tolist() for part in parts] == [[36, 12], [12, 4], [12, 4]]


def test_held_out_edges_carry_no_messages_in_either_direction():
    _, edges, _ = communities()
    split = gcn_models.split_edges(edges, 80)

    def as_sets(pairs):
        return {frozenset(pair) for pair in pairs.T.tolist()}

    held = [as_sets(part.pairs[:, part.is_edge]) for part in (split.validation, split.test)]
    absent = [as_sets(part.pairs[:, ~part.is_edge]) for part in (split.validation, split.test)]
    assert as_sets(split.edge_index) == as_sets(edges) - held[0] - held[1]
    assert not held[0] & held[1]
    assert not (absent[0] | absent[1]) & as_sets(edges)
    assert list(map(len, held)) == list(map(len, absent))


def test_area_under_curve_is_the_mann_whitney_statistic():
    scores, is_edge = torch.randint(10, (200,)).float(), torch.rand(200) < 0.4
    expected = mannwhitneyu(scores[is_edge], scores[~is_edge]).statistic / int(
        is_edge.sum() * (~is_edge).sum()
    )
    assert area_under_curve(scores, is_edge) == pytest.approx(expected)


def test_a_checkpoint_comes_back_whole(tmp_path):
    x, edges, _ = communities()
    trained = gcn_models.train_link_predictor(x, gcn_models.split_edges(edges, 80), recipe=QUICK)
    trained.save(tmp_path / "a.safetensors")
    loaded = Trained.load(tmp_path / "a.safetensors")
    assert loaded.config == trained.config
    assert torch.equal(loaded.model(x, edges, edges), trained.model(x, edges, edges))
