import numpy as np
import pytest
from scipy import stats

from jaxids.analysis import statistics

OPTIMIZERS = ("GO", "WOA", "TSO", "GWO", "MFO", "FA", "RSA", "MGO")
# Fatani and others (2023): accuracy, precision, F1, recall and G-mean on the training rows and then
# on the test rows, for each optimizer on KDDCup-99, NSL-KDD, BoT-IoT and CICIDS-2017.
SCORES = """
98.515 93.483 92.652 91.835 92.655 90.615 84.249 83.797 83.350 83.798
92.275 92.414 97.304 93.126 92.769 84.375 82.501 87.351 85.225 83.852
95.439 91.027 97.437 94.919 92.953 87.536 80.791 87.479 87.016 83.846
95.513 94.062 98.482 92.383 93.219 87.618 84.131 88.533 84.488 84.310
96.073 97.631 98.371 97.123 97.377 88.175 87.763 88.420 89.225 88.491
91.988 97.328 91.538 93.368 95.328 84.318 91.609 84.285 85.698 88.604
99.910 99.909 99.906 99.910 99.910 92.040 89.684 89.985 92.040 90.855
99.910 99.959 99.946 99.933 99.946 92.040 90.841 90.941 91.040 90.941

97.108 95.104 93.017 91.020 93.040 70.224 72.200 69.794 67.544 69.833
91.947 92.080 96.968 92.797 92.438 67.951 71.131 68.907 68.801 69.956
95.078 90.657 97.067 94.558 92.587 71.330 71.298 69.697 70.810 71.053
95.182 93.724 98.143 92.052 92.884 71.066 72.151 69.948 67.936 70.012
95.745 97.297 98.035 96.795 97.046 71.626 76.122 69.844 72.676 74.379
91.660 96.991 91.201 93.040 94.995 67.437 75.873 62.944 68.817 72.259
99.201 99.158 99.148 99.201 99.180 76.107 82.171 71.731 76.107 79.081
99.214 99.458 99.437 99.416 99.437 76.725 83.105 79.759 76.672 79.824

99.068 99.107 99.076 99.045 99.076 99.141 98.100 98.371 98.644 98.372
99.472 99.472 99.472 99.472 99.472 98.956 98.957 99.005 98.964 98.960
99.460 99.459 99.459 99.460 99.460 98.986 98.941 99.005 98.981 98.961
99.477 99.476 99.476 99.477 99.477 98.990 98.975 99.019 98.959 98.967
99.480 99.480 99.480 99.480 99.480 98.998 99.013 99.020 99.009 99.011
99.479 99.478 99.478 99.479 99.478 98.954 99.007 98.949 98.968 98.987
98.829 98.829 98.829 98.829 98.829 99.020 99.098 99.070 99.038 99.068
99.629 99.529 99.629 99.729 99.629 99.220 99.188 99.218 99.248 99.218

99.130 99.239 99.204 99.170 99.204 99.170 99.020 99.215 99.410 99.215
99.690 99.490 99.450 99.690 99.590 99.430 99.240 99.190 99.430 99.335
99.680 99.750 99.680 99.710 99.730 99.420 99.480 99.420 99.450 99.465
99.370 99.430 99.380 99.560 99.495 99.110 99.180 99.120 99.300 99.240
99.360 99.370 99.480 99.430 99.400 99.100 99.120 99.220 99.170 99.145
99.450 99.480 99.600 99.740 99.610 99.200 99.220 99.350 99.490 99.355
99.911 99.910 99.889 99.911 99.910 99.911 99.907 99.888 99.911 99.909
99.941 99.920 99.926 99.931 99.926 99.941 99.947 99.942 99.936 99.942
"""
RANKS = """
3.75 2.5 1.75 1.25 2 4.75 2.5 2.25 1.5 1.25
3.5 3.25 3.25 3.5 2.75 3 2.75 2.625 3.25 2.75
3.5 2.75 4.25 4.5 3.5 4 2.75 4.125 5 3.75
4 3.75 4.75 3 3.75 3.5 3.25 4.5 2 3.5
4.75 5.25 5.25 5.25 5.25 4.25 4.75 5 4.75 4.5
3 5 3.25 5 5.25 1.75 5.5 2.5 4.5 5.25
5.625 5.5 5.5 5.5 5.5 6.875 6.75 7 7.25 7
7.875 8 8 8 8 7.875 7.75 8 7.75 8
"""


def numbers(text):
    return np.array(text.split(), float)


def test_the_published_friedman_ranks_follow_from_the_published_scores():
    scores = numbers(SCORES).reshape(4, len(OPTIMIZERS), 10)
    ranks = [statistics.friedman(scores[..., column]).mean_ranks for column in range(10)]
    np.testing.assert_array_equal(np.transpose(ranks), numbers(RANKS).reshape(-1, 10))


def test_friedman_without_ties_is_the_textbook_formula():
    found = statistics.friedman([[1, 2, 3], [1, 3, 2], [1, 2, 3], [2, 1, 3]])
    chi_square = 12 * 4 / (3 * 4) * ((1.25 - 2) ** 2 + (2.75 - 2) ** 2)
    assert found.chi_square == pytest.approx(chi_square)
    assert found.p == pytest.approx(np.exp(-chi_square / 2))


@pytest.mark.parametrize("scores", [[[1, 2, 3]], [[1, 2], [2, 3]], [[1, 1, 1], [2, 2, 2]]])
def test_friedman_gives_ranks_where_it_has_no_test(scores):
    found = statistics.friedman(scores)
    assert np.isnan(found.p)
    assert found.mean_ranks.mean() == (len(scores[0]) + 1) / 2


def test_the_interval_uses_students_t_and_the_sample_sd():
    margin = 4.302653 / np.sqrt(3)
    assert statistics.spread([1, 2, 3]) == pytest.approx((2, 1, 1, 3, 2 - margin, 2 + margin))
    assert np.isnan(statistics.spread([0.5]).interval_low)


def test_the_corrected_t_widens_the_variance_by_the_ratio_of_rows():
    ours, theirs = np.random.default_rng(0).normal([[0.5], [0]], size=(2, 10))
    plain, differences = stats.ttest_rel(ours, theirs), ours - theirs
    assert statistics.paired_t(differences) == pytest.approx((plain.statistic, plain.pvalue))
    t = differences.mean() / np.sqrt((1 / 10 + 0.25) * differences.var(ddof=1))
    assert statistics.paired_t(differences, 0.25) == pytest.approx((t, 2 * stats.t.sf(abs(t), 9)))


@pytest.mark.parametrize("differences", [[], [0.1], [0, 0]])
def test_there_is_no_t_without_a_spread(differences):
    assert np.isnan(statistics.paired_t(differences)).all()


def test_the_same_lead_every_time_is_a_difference():
    assert statistics.paired_t([0.3 - 0.2, 0.2 - 0.1]).p == 0
    assert statistics.wilcoxon([1] * 5 + [0] * 5).p == pytest.approx(2 / 2**5)


def test_wilcoxon_is_exact_without_ties_and_reports_the_positive_sum():
    z = (55 - 27.5) / np.sqrt(10 * 11 * 21 / 24)
    assert statistics.wilcoxon(np.arange(11)) == pytest.approx((55, 2 / 2**10, z / np.sqrt(10)))
    assert statistics.wilcoxon(-np.arange(11)).positive_sum == 0
    assert statistics.wilcoxon([0, 0]) == (0, 1, 0)


def test_wilcoxon_finds_ties_that_rounding_would_hide():
    z = (11 - 7.5) / np.sqrt(5 * 6 * 11 / 24 - (2**3 - 2) / 48)
    expected = (11, 12 / 2**5, z / np.sqrt(5))
    assert statistics.wilcoxon([0.3 - 0.2, 0.2 - 0.1, 0.2, -0.3, 0.4]) == pytest.approx(expected)


def test_holm_steps_down_and_never_decreases():
    corrected = statistics.holm([0.03, np.nan, 0.01, 0.035, 0.6])
    np.testing.assert_allclose(corrected, [0.12, np.nan, 0.05, 0.12, 1])


@pytest.mark.parametrize("rivals", [1, 6, 8])
def test_the_fewest_pairs_are_the_first_that_can_be_significant(rivals):
    def best_p(pairs):
        return statistics.holm([statistics.wilcoxon(np.arange(1, pairs + 1)).p] * rivals)[0]

    pairs = statistics.fewest_pairs(rivals)
    assert best_p(pairs) < statistics.ALPHA < best_p(pairs - 1)
