"""Each method's loss, against its paper's formula worked out here with loops and NumPy."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import huber, log_softmax, logsumexp, rel_entr, softmax

from potstill.spec import DistilBertMethod, KdMethod, ReverseKlMethod, SequenceMethod
from potstill_engine.language import methods
from potstill_engine.language.head import make_head
from potstill_engine.language.learner import chunked_mean
from potstill_engine.language.methods.base import Targets
from potstill_engine.language.top_k import TopK
from potstill_engine.methods.attention import attention_loss
from potstill_engine.methods.distilbert import alignment_loss
from potstill_engine.methods.fitnets import hint_loss
from potstill_engine.methods.mutual import mimicry_loss
from potstill_engine.methods.relational import relational_loss
from potstill_engine.passes import Passes


def drawn(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def value(loss, *arrays):
    return loss(*map(torch.tensor, arrays)).item()


def kl(first, second):
    return rel_entr(softmax(first, axis=-1), softmax(second, axis=-1)).sum(axis=-1)


def test_the_hint_loss_is_half_the_squared_error_over_the_hints_variance():
    projected, hints = drawn(7, 4), 3 * drawn(7, 4, seed=1) + 1
    expected = 0.5 * np.mean((hints - projected) ** 2) / hints.var(axis=0).mean()
    assert value(hint_loss, projected, hints) == pytest.approx(expected)


def test_a_larger_map_is_averaged_down_to_the_other():
    small = drawn(3, 2, 2, 5)
    large = small.repeat(2, axis=1).repeat(2, axis=2)
    assert value(hint_loss, large, small) == pytest.approx(0, abs=1e-12)
    assert value(attention_loss, small, large) == pytest.approx(0, abs=1e-12)


def test_attention_compares_unit_maps_of_summed_squares():
    student, teacher = drawn(3, 4, 4, 2), drawn(3, 4, 4, 9, seed=1)

    def attention(activation):
        flat = (activation**2).sum(axis=-1).ravel()
        return flat / np.linalg.norm(flat)

    gaps = [attention(s) - attention(t) for s, t in zip(student, teacher, strict=True)]
    assert value(attention_loss, student, teacher) == pytest.approx(np.mean([g @ g for g in gaps]))


def relations(points):
    rows = range(len(points))
    distances = np.array([np.linalg.norm(points[i] - points[j]) for i, j in permutations(rows, 2)])

    def towards(i, j):
        return (points[i] - points[j]) / np.linalg.norm(points[i] - points[j])

    angles = [towards(i, j) @ towards(k, j) for i, j, k in permutations(rows, 3)]
    return distances / distances.mean(), np.array(angles)


@pytest.mark.parametrize("rows", [5, 32])
def test_the_relational_loss_is_huber_on_distances_and_twice_on_angles(rows):
    student, teacher = drawn(rows, 2) ** 3, drawn(rows, 6, seed=1)
    expected = []
    for start in range(0, rows, 16):
        ours, theirs = (relations(x[start : start + 16]) for x in (student, teacher))
        distance, angle = (huber(1, a - b).mean() for a, b in zip(ours, theirs, strict=True))
        expected.append(distance + 2 * angle)
    assert value(relational_loss, student, teacher) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("student", [np.ones((1, 3)), np.ones((4, 3)), drawn(2, 3).repeat(3, 0)])
def test_equal_rows_leave_the_relational_gradient_finite(student):
    points = torch.tensor(student, dtype=torch.float32, requires_grad=True)
    relational_loss(points, torch.randn(len(points), 5)).backward()
    assert points.grad.abs().max() < 1e4


def test_alignment_is_one_minus_the_cosine():
    assert value(alignment_loss, [[2.0, 0], [1, 1]], [[5.0, 0], [0, 1]]) == pytest.approx(
        (1 - 0.5**0.5) / 2
    )


def test_each_peer_mimics_the_others_and_is_moved_only_by_its_own_loss():
    logits = drawn(3, 6, 4)
    peers = [torch.tensor(each, requires_grad=True) for each in logits]
    (loss := mimicry_loss(peers)).backward()
    each = [kl(logits[other], logits[own]).mean() for own, other in permutations(range(3), 2)]
    assert loss.item() == pytest.approx(sum(each) / 2)
    p = softmax(logits, axis=2)
    np.testing.assert_allclose(peers[0].grad * 6, p[0] - (p[1] + p[2]) / 2, atol=1e-12)


def token_losses(spec, student, teacher, actual, *, causal=True):
    method = methods.build(spec, causal=causal)
    student, teacher = (torch.tensor(x, dtype=torch.float32) for x in (student, teacher))
    top_k, actual = TopK(teacher.shape[1], [7, *method.cached_temperatures]), torch.tensor(actual)
    packed = top_k.pack(teacher.clone(), actual)
    top = [top_k.unpack(packed, temperature) for temperature in method.cached_temperatures]
    return method.losses(student, Targets(actual, teacher, *top)).numpy(), top_k


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_token_kd_is_kl_over_the_kept_tokens_and_the_rest_as_one(temperature):
    # As GPT-2's, the teacher's logits are far from 0.
    student, teacher = drawn(4, 500), 2 * drawn(4, 500, seed=1) - 100
    actual = [teacher[0].argmax(), teacher[1].argmin(), 3, 4]
    losses, top_k = token_losses(KdMethod(temperature=temperature), student, teacher, actual)
    for row, loss in enumerate(losses):
        best = list(np.argsort(-teacher[row])[: top_k.k])
        kept = best if actual[row] in best else [*best[:-1], actual[row]]
        p, q = (
            np.r_[x[kept], logsumexp(np.delete(x, kept))]
            for x in (teacher[row] / temperature, student[row] / temperature)
        )
        assert loss == pytest.approx(temperature**2 * kl(p, q), rel=2e-3)


def test_with_every_token_kept_it_is_the_full_kl_and_alpha_mixes_in_the_text():
    student, teacher = drawn(2, 30), drawn(2, 30, seed=1)
    losses, _ = token_losses(KdMethod(alpha=0.25), student, teacher, [5, 6])
    hard = -log_softmax(student, axis=1)[[0, 1], [5, 6]]
    np.testing.assert_allclose(losses, 0.25 * kl(teacher, student) + 0.75 * hard, rtol=1e-3)


@pytest.mark.parametrize("vocabulary", [50_257, 65_536, 151_936])
@pytest.mark.parametrize("temperatures", [[1], [1, 2, 3, 4, 5]])
def test_a_token_takes_at_most_400_bytes_and_keeps_its_ids(vocabulary, temperatures):
    top_k, logits = TopK(vocabulary, temperatures), torch.arange(vocabulary)[None] / 100
    packed = top_k.pack(logits, torch.tensor([vocabulary - 1]))
    assert 390 < packed.nbytes <= 400
    ids, _ = top_k.unpack(packed, 1)
    assert ids[0].tolist() == list(range(vocabulary - 1, vocabulary - 1 - top_k.k, -1))


def test_the_other_token_losses():
    student, teacher = drawn(2, 9), drawn(2, 9, seed=1)
    hard = -log_softmax(student, axis=1)[[0, 1], [5, 6]]
    for spec, expected in [
        (SequenceMethod(), hard),
        (ReverseKlMethod(), kl(student, teacher)),
        (DistilBertMethod(), (5 * 4 * kl(teacher / 2, student / 2) + 2 * hard) / 7),
    ]:
        losses, _ = token_losses(spec, student, teacher, [5, 6], causal=spec.name != "distilbert")
        np.testing.assert_allclose(losses, expected, rtol=1e-5)


def test_masking_follows_bert():
    tokeniser = SimpleNamespace(size=1000, library=SimpleNamespace(mask_token_id=4))
    stored = torch.full((200, 100, 2), 9)
    stored[:, 0, 1], stored[:, 90:], stored[0, 2:] = -1, -1, -1
    method = methods.build(None, causal=False)
    rows = method.rows(stored, SimpleNamespace(tokeniser=tokeniser), 0, seed=1)
    chosen = rows[..., 1] == 9
    assert chosen[0, 1] and not chosen[stored[..., 1] < 0].any()
    assert (rows[..., 0] == stored[..., 0])[~chosen].all()
    assert chosen[1:, 1:90].float().mean() == pytest.approx(0.15, abs=0.01)
    shares = [(rows[..., 0][chosen] == token).float().mean() for token in (4, 9)]
    assert shares == pytest.approx([0.8, 0.1], abs=0.02)


def test_chunks_give_the_loss_and_gradient_of_the_whole():
    hidden, head = torch.randn(10, 4, requires_grad=True), torch.randn(4, 7)
    sizes, actual = [], torch.arange(10) % 7

    def losses(part, at):
        sizes.append(len(part))
        return torch.nn.functional.cross_entropy(part @ head, actual[at], reduction="none")

    cut = chunked_mean(hidden, [slice(0, 4), slice(4, 8), slice(8, 12)], losses)
    assert sizes == [4, 4, 2]
    whole = losses(hidden, slice(None)).mean()
    torch.testing.assert_close(cut, whole)
    torch.testing.assert_close(*(torch.autograd.grad(loss, hidden) for loss in (cut, whole)))


def test_the_heads_gradient_stays_close_when_rare_tokens_are_taken_as_one():
    torch.manual_seed(0)
    weight, hidden = torch.randn(30_000, 16) / 4, torch.randn(50, 16, requires_grad=True)
    zipf, actual = -1.2 * torch.arange(1, 30_001).log(), torch.randint(30_000, (50,))
    ours, exact = (
        torch.autograd.grad(torch.nn.functional.cross_entropy(logits, actual), hidden)[0]
        for logits in (make_head(weight, zipf, bf16=False)(hidden), hidden @ weight.T + zipf)
    )
    assert 0 < (ours - exact).norm() < 0.05 * exact.norm()


def test_smaller_pieces_give_the_same_gradients():
    class Two(torch.nn.Linear):
        def forward(self, rows):
            return super().forward(rows), super().forward(rows).tanh()

    torch.manual_seed(0)
    model, rows = Two(5, 3), torch.randn(10, 5)

    def loss(first, second):  # Not a sum over rows, which adding up the pieces would get wrong.
        return first.norm() + second[-3:].sum()

    whole, cut = (
        Passes(model, pieces, bf16=False).gradients(rows, loss, list(model.parameters()))
        for pieces in (1, 4)
    )
    torch.testing.assert_close(cut, whole)
