import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxids.export.graph import Graph
from jaxids.export.translation import RULES, UntranslatableError, translate
from tests.export.support import session_of

EXAMPLES = np.random.default_rng(0).normal(size=(3, 6, 4)).astype(np.float32)
WEIGHTS = np.random.default_rng(1).normal(size=(6, 4, 5)).astype(np.float32)


def translated(function, result_shape=()):
    graph = Graph(reserved=())
    examples = graph.input("x", np.float32, ["rows", 6, 4])
    result = translate(graph, function, examples, (6, 4))
    graph.output("y", result, np.float32, ["rows", *result_shape])
    return graph.model({})


def arithmetic(x):
    activations = (nn.silu, nn.gelu, nn.softplus, nn.elu, nn.leaky_relu, nn.softmax, nn.relu)
    others = (jnp.sin, jnp.cos, jnp.floor, jnp.ceil, jnp.sign, jnp.square, jax.lax.erf)
    return [
        *(function(x) for function in (*activations, *others)),
        *(nn.gelu(x, approximate=False), jnp.clip(x, -0.5, 0.5), jax.lax.clamp(-1.0, x, 0.2)),
        *(jnp.abs(x) ** 0.3, x**3, jnp.sqrt(x * x), nn.log_softmax(x), x - x.max(), x / x.min()),
        jnp.where(((x <= 1) & ~(x < -1)) | (x == 0), 2.0, x.astype(int)),
        jax.checkpoint(jnp.tanh)(x) + jnp.zeros((2, 6, 4)),
    ]


def movement(x):
    return [
        jnp.take(x, jnp.array([3, 0, 0, -1]), axis=1),
        jnp.take(x, jnp.array([1, 9]), axis=1, fill_value=7),
        *(x[::-1], x[1::2, 2], x[-1], x.T, jnp.tile(x, (1, 2)), jnp.repeat(x, 2, axis=1)),
        *(*jnp.split(x, [1, 4]), *jnp.unstack(x), jnp.stack([x, WEIGHTS[..., 0]], axis=1)),
        jnp.pad(x, ((1, 0), (0, 2)), constant_values=3),
        jax.lax.dynamic_slice(x, (jnp.int32(5), jnp.int32(1)), (2, 2)),
        jax.lax.reshape(x, (24,), dimensions=(1, 0)),
        jnp.where(jnp.arange(4) < 0, x, 5.0),
    ]


def products(x):
    return [
        jnp.einsum("tf,tfk->tk", x, WEIGHTS),
        jnp.einsum("tfk,tf->k", WEIGHTS, x),
        *(x @ x.T, x[0] @ x[1], x.mean(axis=0), jnp.outer(x[0], x[:, 0])),
    ]


class Ordinary(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(6, [3], strides=2, kernel_dilation=2, feature_group_count=2)(x[None])
        x = nn.max_pool(x, (2,), padding="SAME") + nn.avg_pool(x, (3,), padding="SAME")
        x = nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x))
        return [x, nn.max_pool(x, (2,), strides=(2,)), nn.RNN(nn.GRUCell(3))(x)]


def flax_layers(x):
    shapes = jax.eval_shape(Ordinary().init, jax.random.key(0), x)
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda one: random.normal(0, 0.5, one.shape).astype(np.float32), shapes)
    return Ordinary().apply(params, x)


@pytest.mark.parametrize("results", [arithmetic, movement, products, flax_layers])
def test_onnx_computes_what_jax_does(results):
    def function(x):
        return jnp.concatenate([one.ravel() for one in results(x)])

    compiled = jax.jit(function)
    expected = np.array([compiled(example) for example in EXAMPLES])
    (answers,) = session_of(translated(function, expected.shape[1:])).run(None, {"x": EXAMPLES})
    np.testing.assert_allclose(answers, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (jnp.sort, "'sort'"),
        (lambda x: x[(x[0] > 0).astype(int)], "'gather' with an index"),
        (lambda x: x.astype(jnp.bfloat16), "'convert_element_type' in bfloat16"),
    ],
)
def test_a_primitive_without_a_rule_is_named(function, message):
    with pytest.raises(UntranslatableError, match=message):
        translated(function)


def test_constants_and_unused_results_need_no_rule():
    model = translated(lambda x: (jnp.sort(x), x + jnp.sort(WEIGHTS)[..., 0])[1], (6, 4))
    assert [node.op_type for node in model.graph.node] == ["Add", "Identity"]


def test_the_manual_lists_every_primitive(request):
    manual = (request.config.rootpath / "docs" / "onnx.md").read_text(encoding="utf-8")
    assert [name for name in RULES if f"`{name}`" not in manual] == []
