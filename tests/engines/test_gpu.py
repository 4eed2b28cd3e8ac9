"""What only the GPU does: chunks, float32 with a fallback, and arrays that are already there."""

import numpy as np
import pytest

import fastkde
from fastkde import Grid, reference
from support import DEVICE, assert_within, check_neighbours, check_parzen, clusters, not_simulated, sized

pytestmark = pytest.mark.skipif(DEVICE != "cuda", reason="set FASTKDE_TEST_DEVICE=cuda")


def test_input_goes_through_in_chunks(monkeypatch):
    monkeypatch.setattr("fastkde.cuda.tables.CHUNK_VALUES", sized(1024, 16))
    samples = clusters(sized(2000, 18), 2).round(1)
    weights = np.arange(len(samples)) % 5
    check_parzen(samples, None, 0.3, weights=weights, log=True)
    check_parzen(samples[:, 0], samples[:, 1], 2.0, weights=weights, method="lattice")
    check_neighbours(samples, samples[:3], 9)


@pytest.mark.parametrize("kernel", ["gaussian", "exponential"])
def test_float32_hands_over_what_it_cannot_do(kernel):
    samples = np.repeat([0.1, 3000.1, 1e6 + 0.1], sized(500, 4))
    points = np.array([0, 1, 2, 3, 11, 40, 3003.3, 1e6 + 2.7, 1e7])
    check_parzen(samples, points, 1.0, kernel=kernel, rtol=1e-4, method="direct", log=True)


def test_cpu_methods_are_refused():
    with pytest.raises(ValueError, match="CPU"):
        fastkde.parzen([0, 1], [0], 1, method="tree", device="cuda")
    with pytest.raises(ValueError, match="CPU"):
        fastkde.kth_distance([0, 1], [0], 1, method="faiss", device="cuda")
    with pytest.raises(ValueError, match="GPU"):
        fastkde.parzen([0, 1], [0], 1, kernel=lambda r: np.exp(-r), device="cuda")


@pytest.fixture(params=["cupy", "torch", "jax"])
def library(request, monkeypatch):
    """Functions that move an array to the GPU and back."""
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module.asarray, module.asnumpy
    if request.param == "torch":
        return lambda array: module.tensor(array, device="cuda"), lambda tensor: tensor.cpu().numpy()
    return module.numpy.asarray, np.asarray


@not_simulated
def test_resident_arrays_stay_in_their_library(library):
    put, get = library
    x, q = clusters(3000, 2).round(1).astype(np.float32), clusters(50, 2, seed=2).astype(np.float32)
    w = (np.arange(3000) % 4).astype(np.float32)
    signed = np.stack([w, w - 5], axis=1)
    grid = Grid(np.linspace(-1, 1, 9), [1.0, 0.0, 0.5])
    calls = [
        lambda f, a, **how: f.parzen(a(x), a(q), **how),
        lambda f, a, **how: f.parzen(a(x)[::2, 0], q[:, 0], 0.3, log=True, **how),
        lambda f, a, **how: f.parzen(x, a(q), 0.3, weights=w, **how),
        lambda f, a, **how: f.parzen(a(x), None, 0.3, **how),
        lambda f, a, **how: f.parzen(a(x), None, weights=a(w), **how),
        lambda f, a, **how: f.parzen(a(x), None, 0.3, weights=w, **how),
        lambda f, a, **how: f.parzen(a(x), grid, 0.5, log=True, **how),
        lambda f, a, **how: f.parzen(a(x), grid, [[1, 0.5], [0.5, 1]], **how),
        lambda f, a, **how: f.kernel_sum(a(x), a(q), 0.3, weights=a(signed), **how),
    ]
    calls = [(call, how) for call in calls for how in ({}, {"method": "lattice"}, {"rtol": 1e-4})]
    calls += [
        (lambda f, a: f.kth_distance(a(x), a(q), 30), {}),
        (lambda f, a: f.knn_density(a(x), None), {}),
        (lambda f, a: f.knn_density(a(x), grid), {}),
        (lambda f, a: f.knn_density(x, a(q)), {}),
        (lambda f, a: f.knn_density(a(q), q, 1), {}),
    ]
    for call, how in calls:
        result, truth = call(fastkde, put, **how), call(reference, np.asarray)
        assert type(result) is type(put(x))
        assert_within(get(result), truth, how.get("rtol", 1e-6) * np.abs(truth) + 1e-300)
    assert isinstance(fastkde.parzen(put(x), put(q), 0.3, device="cpu"), np.ndarray)
    x[1234, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        fastkde.parzen(put(x), put(q), 0.3)


@not_simulated
def test_resident_samples_are_not_copied():
    cupy = pytest.importorskip("cupy")
    torch = pytest.importorskip("torch")
    from fastkde.arrays import as_real

    tensor = torch.zeros((8, 6), device="cuda", requires_grad=True)[:, ::2]
    array = as_real(tensor, "samples")
    assert isinstance(array, cupy.ndarray) and array.data.ptr == tensor.data_ptr()


@not_simulated
def test_work_queued_on_a_side_stream_is_awaited():
    cupy = pytest.importorskip("cupy")
    torch = pytest.importorskip("torch")
    for _ in range(2):  # The first call compiles, which hides a race.
        with torch.cuda.stream(torch.cuda.Stream()):
            samples = torch.zeros(100, device="cuda")
            torch.cuda._sleep(10**9)
            samples += 5
            assert fastkde.kth_distance(samples, [0.0], 1).item() == 5
        with cupy.cuda.Stream(non_blocking=True) as stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            samples = cupy.zeros(100)
            torch.cuda._sleep(10**9)
            samples += 5
            assert fastkde.kth_distance(samples, [0.0], 1).item() == 5
