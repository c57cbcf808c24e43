"""The training objective: flow, edges, and one of two losses for the confidence head."""

import torch
from torch import Tensor
from torch.nn import functional

from celloc.methods.cell.correlation import landing_places, sample_at
from celloc.methods.cell.network import Output
from celloc.methods.cell.pose_loss import pose_loss
from celloc.methods.cell.pose_solver import Correspondences
from celloc.methods.cell.settings import STRIDE, Training
from celloc.methods.trainable import Batch

_DECAY = 0.8
_EPSILON = 1e-8


def objective(output: Output, batch: Batch, settings: Training, step: int) -> Batch:
    """The total under "loss", its unweighted terms, and the last flow's end-point error in pixels."""
    valid = batch["valid"]
    logits = output.confidence_logits
    errors = [torch.linalg.vector_norm((flow - batch["flow"]).permute(0, 2, 3, 1), dim=-1) for flow in output.flows]
    weights = valid.float()
    if logits is not None and settings.weight_flow_by_confidence:
        weights = weights * functional.softplus(logits.detach())

    terms = {"flow": _over_sequence([_weighted_mean(error, weights) for error in errors])}
    total = settings.flow_weight * terms["flow"]
    if settings.matching_weight:
        terms["matching"] = matching_loss(output.similarity, batch["flow"], valid)
        total = total + settings.matching_weight * terms["matching"]
    if output.edges:
        terms["edges"] = _over_sequence([edge_loss(edges, batch["edges"]) for edges in output.edges])
        total = total + settings.edge_weight * terms["edges"]
    if logits is not None:
        if settings.supervision == "pose":
            terms |= _pose_terms(output.flows[-1].detach(), logits, batch, settings)
        else:
            terms["confidence"] = flow_error_loss(logits, errors[-1].detach(), valid, settings.tau, settings.eta)
        warmth = min(1.0, (step + 1) / max(1, settings.warm_up_steps))
        total = total + warmth * settings.confidence_weight * terms["confidence"]
    return {"loss": total, **terms, "epe": _weighted_mean(errors[-1].detach(), valid.float())}


def edge_loss(probability: Tensor, is_edge: Tensor) -> Tensor:
    """LEAR's cross entropy, which takes (1 - p, p) as logits and gives the two classes about equal weight."""
    # Its class weights b and b / (1 - b), where b is the share of other pixels, are in the ratio (1 - b) to 1.
    weights = torch.where(is_edge, 1.0, is_edge.float().mean().clamp(min=_EPSILON))
    entropy = functional.binary_cross_entropy_with_logits(2 * probability - 1, is_edge.float(), reduction="none")
    return (weights * entropy).sum() / weights.sum()


def matching_loss(similarity: Tensor, flow: Tensor, valid: Tensor) -> Tensor:
    """The cross entropy of the place where each cell of the depth image truly lands."""
    shares = functional.avg_pool2d(valid[:, None].float(), STRIDE)
    cell_flow = functional.avg_pool2d(flow, STRIDE) / (STRIDE * shares + _EPSILON)
    log_chances = similarity.flatten(1).log_softmax(1).view_as(similarity)
    at_truth = sample_at(log_chances, landing_places(cell_flow).reshape(-1, 1, 1, 2), padding="border")
    return -_weighted_mean(at_truth.view_as(shares)[:, 0], shares[:, 0])


def flow_error_loss(logits: Tensor, errors: Tensor, valid: Tensor, tau: float, eta: float) -> Tensor:
    """Eq. 2."""
    confidence = functional.softplus(logits) + _EPSILON
    return _weighted_mean(confidence * (errors / tau).tanh() - eta * confidence.log(), valid.float())


def _pose_terms(flow: Tensor, logits: Tensor, batch: Batch, settings: Training) -> Batch:
    picked = batch["picked"]
    width = flow.shape[3]
    moves = flow.flatten(2).gather(2, picked[:, None].expand(-1, 2, -1)).mT
    pixels = torch.stack([picked % width, picked // width], dim=-1) + moves
    # The solver needs float64, which MPS lacks.
    device = "cpu" if flow.is_mps else flow.device
    matches = Correspondences(*(part.to(device) for part in (batch["points"], pixels, batch["intrinsics"])))
    picked_logits = logits.flatten(1).gather(1, picked).to(device)
    terms = pose_loss(matches, picked_logits, settings.gamma, settings.gamma_scales)
    confidence = terms.probabilistic + settings.regression_weight * terms.regression
    means = {"confidence": confidence.mean(), "pose_error_m": terms.error_metres.mean()}
    return {name: mean.float().to(flow.device) for name, mean in means.items()}


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Eq. 6 in each frame, then the mean of the frames."""
    return ((weights * values).sum(dim=(1, 2)) / (weights.sum(dim=(1, 2)) + _EPSILON)).mean()


def _over_sequence(losses: list[Tensor]) -> Tensor:
    return torch.stack([_DECAY**age * loss for age, loss in enumerate(reversed(losses))]).sum()
