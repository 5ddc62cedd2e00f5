"""The sparse networks against plain dense ones, and their checkpoints."""

import numpy as np
import pytest
import torch
from scipy.stats import nbinom

import recallx
from recallx.expansion.training import networks
from recallx.expansion.training.api import split
from recallx.expansion.training.cohort import Source
from recallx.expansion.training.modules import log_likelihood
from recallx.expansion.training.settings import settings_of
from recallx.expansion.training.task import Task

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def train(data, kind, **options):
    return recallx.train_expansion(data, kind, verbose=False, **options)


@pytest.fixture
def start(request):
    """A run that has not begun, on enough genes for two bands and enough units for two panels, with one batch."""
    adata = recallx.simulate_t_cells(400, 1300)
    with Source(adata, "expansion", None, None, None).opened() as cohort:

        def start(kind, **settings):
            settings = settings_of(kind, {"hidden": [70, 8], "mask_rate": 0, "noise_sd": 0} | settings)
            run, cells = (
                networks._Run(Task(cohort, *split(cohort, 0.2, 0), settings, 0), kind, torch.device("cpu")),
                np.arange(50),
            )
            dense = torch.from_numpy(run.task.steps.transform(adata[cells]).to_numpy(copy=True))
            return run, lambda: run._batch(cohort.store.read(cells), cells, np.random.default_rng(0)), dense

        yield start


@pytest.mark.parametrize("kind", ["mlp", "autoencoder"])
@pytest.mark.parametrize("device", ["cpu", "meta"])  # any other device than the CPU gets batches in the form of a GPU's
def test_the_first_layer_and_its_gradient_equal_the_dense_ones(start, kind, device):
    run, batch, dense = start(kind)
    run.device, first = torch.device(device), run.learner.first
    dense = torch.nn.functional.layer_norm(dense, dense.shape[1:]) if kind == "mlp" else dense
    found, expected = first(batch()), dense @ first.weight() + first.bias
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    gradients = [torch.autograd.grad(values.sin().sum(), first.panels)[0] for values in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("settings", [{"kind": "mlp"}, {"kind": "autoencoder", "loss": "zinb", "decoder": "fork"}])
def test_a_step_leaves_no_tensor_on_the_cpu(start, settings):
    """Like a GPU, the device "meta" refuses to mix its tensors with the CPU's."""
    run, batch, _ = start(**settings, noise_sd=0.1, auxiliary=["tissue_type"])
    run.device = torch.device("meta")
    run.learner.to(run.device)(batch()).backward()
    assert all(values.grad.is_meta for values in run.learner.parameters())


@pytest.mark.parametrize("kind", ["mlp", "autoencoder"])
def test_prediction_equals_torch(start, kind):
    run, batch, _ = start(kind)
    run.epoch()
    learner = run.learner.eval()
    expected = learner.classifier(learner.encoder(learner.first(batch())))[:, 0].detach()
    np.testing.assert_allclose(run.task.scores(run.network(run.best).score, np.arange(50)), expected, atol=1e-4)


def test_noise_has_the_covariance_of_noise_in_the_genes(start):
    run, batch, dense = start("autoencoder", noise_sd=0.5)
    with torch.no_grad():
        weight, cells = run.learner.first.weight(), batch()
        noise = torch.cat([run.learner.first(cells) - dense @ weight for _ in range(400)])
    expected = 0.25 * weight.T @ weight
    assert (noise.T.cov() - expected).norm() < 0.08 * expected.norm()


def test_likelihoods_match_scipy():
    counts, mean, theta, zeros = np.arange(30.0), 4.0, 1.5, 0.2
    plain = nbinom.pmf(counts, theta, theta / (theta + mean))
    arguments = [torch.tensor(x) for x in (counts, np.log(mean), np.log(theta), np.log(zeros / (1 - zeros)))]
    np.testing.assert_allclose(log_likelihood(*arguments[:3]).exp(), plain)
    np.testing.assert_allclose(log_likelihood(*arguments).exp(), (1 - zeros) * plain + zeros * (counts == 0))


@pytest.mark.parametrize("decoder", ["shared", "fork"])
@pytest.mark.parametrize("loss", ["mse", "nb", "zinb"])
def test_every_autoencoder_learns_with_auxiliary_heads(cohort, decoder, loss):
    cohort.obs.loc[cohort.obs_names[::3], "imputed_labels"] = np.nan
    model = train(cohort, "autoencoder", decoder=decoder, loss=loss, auxiliary=["tissue_type", "imputed_labels"])
    assert model.data_format.categories == {
        "tissue_type": ["blood", "tumour"],
        "imputed_labels": ["CD4", "CD8", "Treg"],
    }
    assert model.history["loss"].is_monotonic_decreasing
    assert model.metrics.loc["overall", "AUROC"] > 0.72


def test_early_stopping_keeps_the_best_epoch(cohort):
    model = train(cohort, "mlp")
    kept = model.history[model.history["kept"]].iloc[0]
    assert kept["step"] < len(model.history) < model.settings["epochs"]
    assert model.metrics.loc["overall", "AUROC"] == pytest.approx(kept["AUROC"])


@pytest.mark.parametrize("kind", ["mlp", "autoencoder"])
def test_an_interrupted_run_resumes_to_the_same_model(cohort, tmp_path, monkeypatch, kind):
    expected, epoch, epochs = train(cohort, kind), networks._Run.epoch, []

    def interrupt_once(run):
        epochs.append(len(run.stopping.rows) + 1)
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt
        epoch(run)

    monkeypatch.setattr(networks._Run, "epoch", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train(cohort, kind, checkpoint=tmp_path / "run")
    assert train(cohort, kind, checkpoint=tmp_path / "run").to_files() == expected.to_files()
    assert epochs[:4] == [1, 2, 3, 3]
    with pytest.raises(recallx.InputError, match="not from a run with these"):
        train(cohort[1:], kind, checkpoint=tmp_path / "run")


def test_torch_keeps_its_random_state_and_threads(cohort):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    train(cohort, "mlp", epochs=1)
    assert (torch.equal(torch.get_rng_state(), state), torch.get_num_threads()) == (True, threads)


@pytest.mark.parametrize("kind", ["mlp", "autoencoder"])
@pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda", marks=needs_gpu)])  # plain "cpu" does without torch
def test_a_device_predicts_as_the_cpu_does(cohort, kind, device):
    model = train(cohort, kind, epochs=2, device="cpu")
    cohort.X.data[: cohort.X.indptr[1]] = 0
    found, expected = (
        recallx.predict_expansion(cohort[:, 20:].copy(), model, cells="all", device=name, verbose=False)
        for name in (device, None)
    )
    np.testing.assert_allclose(found["expansion_probability"], expected["expansion_probability"], atol=1e-5)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_prediction_refuses_a_device_that_it_cannot_use(cohort, device):
    with pytest.raises(recallx.InputError, match="torch cannot use"):
        recallx.predict_expansion(cohort, train(cohort, "mlp", epochs=1), device=device)
    with pytest.raises(recallx.InputError, match="is for the networks"):
        recallx.predict_expansion(cohort, device=device)


@needs_gpu
@pytest.mark.parametrize("kind", ["mlp", "autoencoder"])
def test_a_gpu_does_as_well_as_the_cpu(cohort, kind):
    state = torch.cuda.get_rng_state()
    on_gpu, on_cpu = (train(cohort, kind, device=device).metrics.loc["overall", "AUROC"] for device in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=0.04)
    assert torch.equal(torch.cuda.get_rng_state(), state)


@needs_gpu
@pytest.mark.parametrize("settings", [{"kind": "mlp"}, {"kind": "autoencoder", "loss": "zinb", "decoder": "fork"}])
def test_a_gpu_repeats_its_model_at_any_thread_count(cohort, settings):
    first, second = (train(cohort, **settings, auxiliary=["tissue_type"], device="cuda", n_jobs=n) for n in (1, 4))
    assert first.to_files() == second.to_files()


@needs_gpu
@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_moves_between_devices(cohort, tmp_path, devices):
    begun = train(cohort, "mlp", epochs=2, checkpoint=tmp_path / "run", device=devices[0])
    ended = train(cohort, "mlp", epochs=4, checkpoint=tmp_path / "run", device=devices[1])
    assert ended.history["loss"][:2].tolist() == begun.history["loss"].tolist()
    assert ended.history["loss"].is_monotonic_decreasing
