"""TSFast on the forced spring, with the settings of its PINN examples. It is scored when its schedule has ended."""

import numpy as np
import torch
from tsfast.inference import InferenceWrapper
from tsfast.pinn import CollocationLoss, DampedAnsatzPINN, PhysicsLoss, SurrogatePINNLearner
from tsfast.pinn.differentiation import diff1_forward
from tsfast.pinn.pirnn import PIRNNLearner
from tsfast.pinn.signals import generate_excitation_signals
from tsfast.training import RNNLearner, zero_loss
from tsfast.tsdata import create_dls

from benchmarks.peers.trace import Trace

DT, WARMUP = 0.01, 10


def misses(x, v, u, x_rate, v_rate):
    return {"physics": ((v_rate + 0.1 * v + x - u) ** 2).mean(), "derivative": ((x_rate - v) ** 2).mean()}


def physics(inputs, states, measured):
    x, v = states.unbind(-1)
    start = {} if measured is None else {"initial": ((x - measured[..., 0])[:, :WARMUP] ** 2).mean()}
    return misses(x, v, inputs[..., 0], diff1_forward(x, DT), diff1_forward(v, DT)) | start


def signals(batch, length, device):
    return generate_excitation_signals(
        batch, length, n_inputs=1, dt=DT, device=device, amplitude_range=(0.5, 2.0), frequency_range=(0.1, 3.0)
    )


def recurrent(trace, force):
    sizes = {"win_sz": 100, "stp_sz": 1, "valid_stp_sz": 50, "bs": 32, "n_batches_train": 300}
    loaders = create_dls(u=["u"], y=["x", "v"], dataset=f"{trace.folder}/records", **sizes)
    if trace.method == "LSTM":
        learner = RNNLearner(loaders, rnn_type="lstm", num_layers=1, hidden_size=10, loss_func=zero_loss)
        learner.aux_losses.append(CollocationLoss(signals, physics, weight=1.0))
        learner.fit_flat_cos(10, 3e-3)
        return lambda: InferenceWrapper(learner).inference(force)
    options = {"rnn_type": "gru", "rnn_layer": 1, "hidden_size": 20, "state_encoder_hidden": 32}
    learner = PIRNNLearner(loaders, init_sz=WARMUP, attach_output=True, loss_func=zero_loss, **options)
    learner.aux_losses += [
        PhysicsLoss(physics, weight=1.0, loss_weights={"physics": 1.0, "derivative": 1.0, "initial": 10.0}, n_inputs=1),
        CollocationLoss(signals, physics, weight=0.5, init_mode="state_encoder", output_ranges=[(-1, 1), (-2, 2)]),
    ]
    learner.fit_flat_cos(10, 3e-3)
    rest = np.zeros((len(force), WARMUP, 1))
    padded = np.concatenate([rest, force], axis=1)
    return lambda: InferenceWrapper(learner).inference(padded, np.zeros((*padded.shape[:2], 2)))[:, WARMUP:]


def surrogate(force):
    def residual(states, inputs, rates):
        return sum(misses(*states.unbind(-1), inputs[..., 0], *rates.unbind(-1)).values())

    torch.set_num_threads(1)
    learner = SurrogatePINNLearner(
        DampedAnsatzPINN(n_state=2, n_cond=1, n_ansatz=16, hidden_size=48, hidden_layer=2),
        lambda batch, length, device: torch.empty(batch, length, 4, device=device).uniform_(-1, 1),
        residual,
        state_range=[(-3.0, 3.0)] * 2,
        cond_range=[(-2.0, 2.0)],
        t_max=0.1,
        steps_per_epoch=200,
        bs=512,
        val_steps=4,
    )
    learner.fit_flat_cos(10, lr=3e-3)
    held = torch.tensor((force[:, 1:] + force[:, :-1]) / 2, dtype=torch.float32)
    rollout = torch.no_grad()(learner.as_rollout(DT))
    return lambda: np.pad(rollout(torch.zeros(len(force), 2), held).numpy(), ((0, 0), (1, 0), (0, 0)))


def main():
    trace = Trace()
    torch.manual_seed(trace.seed)
    force = trace.answer["u"][..., None]
    simulate = surrogate(force) if trace.method == "DD-PINN" else recurrent(trace, force)
    trace.report(lambda: dict(zip("xv", np.moveaxis(simulate(), -1, 0), strict=True)))


if __name__ == "__main__":
    main()
