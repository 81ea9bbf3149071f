"""Each optimizer in plain Python, one slot and one coordinate at a time.

Nothing here imports the package. Class attributes are the published constants. `self.u` holds the
round's uniform draws as nested lists, under the names that the package gives them. `move(i)`
returns slot i's candidate, and whether the slot must accept it.
"""

from itertools import combinations
from math import ceil, cos, dist, exp, floor, hypot, inf, isfinite, pi, radians, sin, tan
from statistics import NormalDist, fmean, pvariance

LO, HI, W, EPS = -1.0, 1.0, 2.0, 1e-12
ALWAYS, GREEDY = True, False


def clip(value, low=LO, high=HI):
    return min(max(value, low), high)


def pick(options, u):
    return options[floor(u * len(options))]


def normal(u):
    return NormalDist().inv_cdf(u)


def ranked(fitness):
    return sorted(range(len(fitness)), key=lambda i: fitness[i])


class Swarm:
    rounds = 1
    converged = False

    def __init__(self, x, f, generations, **constants):
        for name, value in constants.items():
            assert hasattr(self, name), name
            setattr(self, name, value)
        self.x, self.f = list(x), [v if isfinite(v) else inf for v in f]
        self.N, self.D = len(x), len(x[0])
        self.js = range(self.D)
        self.g, self.fg = self.x[ranked(self.f)[0]], min(self.f)
        self.T, self.told = ceil((generations - 1) / self.rounds), 0
        self.start()

    def ask(self, draws):
        self.u = draws
        self.t, self.round_a = self.told // self.rounds, self.told % self.rounds == 0
        self.s = self.t / self.T
        self.order = ranked(self.f)
        worst = max((v for v in self.f if isfinite(v)), default=0.0)
        self.safe_f = [v if isfinite(v) else worst for v in self.f]
        self.prepare()
        ys, self.always = zip(*(self.move(i) for i in range(self.N)), strict=True)
        return [[clip(v) for v in y] for y in ys]

    def tell(self, ys, fs):
        fs = [v if isfinite(v) else inf for v in fs]
        self.observe(ys, fs)
        for i in range(self.N):
            if self.always[i] or fs[i] < self.f[i]:
                self.x[i], self.f[i] = ys[i], fs[i]
            if fs[i] < self.fg:
                self.g, self.fg = ys[i], fs[i]
        self.told += 1

    def start(self):
        pass

    def prepare(self):
        pass

    def observe(self, ys, fs):
        pass

    def uniform(self, draws):
        return [LO + draws[j] * W for j in self.js]


class Reach:
    reach = 2.0

    @property
    def a(self):
        return self.reach * (1 - self.s)


class Pulls(Reach):
    def pull(self, n, leader, i, j):
        step, emphasis = self.u["pull_step"][n][i][j], self.u["pull_emphasis"][n][i][j]
        return leader[j] - self.a * (2 * step - 1) * abs(2 * emphasis * leader[j] - self.x[i][j])


class Whales(Reach):
    spiral_chance, spiral_shape = 0.5, 1.0

    def around(self, centre, A, i):
        C = 2 * self.u["whale_emphasis"][i]
        return [centre[j] - A * abs(C * centre[j] - self.x[i][j]) for j in self.js]

    def whale(self, i):
        u, g, x = self.u, self.g, self.x[i]
        A, turn = self.a * (2 * u["whale_step"][i] - 1), 2 * u["whale_turn"][i] - 1
        if u["whale_move"][i] >= 1 - self.spiral_chance:
            coil = exp(self.spiral_shape * turn) * cos(2 * pi * turn)
            return [g[j] + abs(g[j] - x[j]) * coil for j in self.js]
        if abs(A) < 1:
            return self.around(g, A, i)
        return self.around(pick(self.x, u["whale_partner"][i]), A, i)


class RedFoxes:
    stalk_chance, stalk_scale = 0.25, 0.2

    def approach(self, i):
        x, g = self.x[i], self.g
        step = self.u["approach"][i] * dist(g, x)
        return [x[j] + step * ((g[j] > x[j]) - (g[j] < x[j])) for j in self.js]

    def stalk_or_approach(self, i, origin):
        if self.u["stalks"][i] <= 1 - self.stalk_chance:
            return self.approach(i)
        h, phi0 = self.stalk_scale * self.u["stalk_scale"][i], 2 * pi * self.u["stalk_view"][i]
        phi = [2 * pi * u for u in self.u["stalk_angles"][i]]
        r = h * sin(phi0) / phi0
        y = []
        for j in self.js:
            o = sum(sin(phi[k]) for k in range(j)) + (0 if j + 1 == self.D > 1 else cos(phi[j]))
            y.append(origin[j] + h * r * o * W / 2)
        return y


class Archive(Swarm):
    size = None

    def start(self):
        self.archive = []
        self.observe(self.x, self.f)

    def observe(self, ys, fs):
        everything = self.archive + list(zip(ys, fs, strict=True))
        self.archive = sorted(everything, key=lambda pair: pair[1])[: self.size or self.N]


class Random(Swarm):
    def move(self, i):
        return self.uniform(self.u["place"][i]), ALWAYS


class GWO(Pulls, Archive):
    size = 3

    def move(self, i):
        leaders = [position for position, _ in self.archive]
        return [sum(self.pull(n, leaders[n], i, j) for n in range(3)) / 3 for j in self.js], ALWAYS


class WOA(Whales, Swarm):
    def move(self, i):
        return self.whale(i), ALWAYS


class RFO(RedFoxes, Swarm):
    rounds = 2
    cull_share, breed_chance = 0.05, 0.45

    def move(self, i):
        if self.round_a:
            return self.approach(i), GREEDY
        culled = self.order[::-1][: max(1, floor(self.cull_share * self.N))]
        if i not in culled:
            return self.stalk_or_approach(i, self.x[i]), GREEDY
        kappa = self.u["breed"][culled.index(i)]
        if kappa < self.breed_chance:
            first, second = self.x[self.order[0]], self.x[self.order[1]]
            return [kappa * (first[j] + second[j]) / 2 for j in self.js], ALWAYS
        return self.uniform(self.u["place"][culled.index(i)]), ALWAYS


class GWORFO(RedFoxes, GWO):
    first_wolf_share, last_wolf_share, escape_chance = 0.2, 0.8, 0.2

    def move(self, i):
        if self.u["wolf"][i] < (1 - self.s) * self.first_wolf_share + self.s * self.last_wolf_share:
            return super().move(i)
        if self.u["escape"][i] < self.escape_chance:
            return self.uniform(self.u["place"][i]), ALWAYS
        return self.stalk_or_approach(i, self.g), GREEDY


class WOAGWO(Whales, Pulls, Swarm):
    rounds = 2
    alpha_weight, beta_weight, delta_weight = 0.5, 0.3, 0.2
    diversity_window, diversity_drop = 5, 0.8
    stall_patience, stall_tolerance = 10, 1e-5

    def start(self):
        self.V, self.triggers, self.bests = [], [], [self.fg]

    def prepare(self):
        if not self.round_a:
            return
        t, window = self.t, self.diversity_window
        self.V.append(pvariance([dist(p, q) for p, q in combinations(self.x, 2)]))
        rested = not self.triggers or t - self.triggers[-1] >= window
        if t >= window and rested and self.V[t] < self.diversity_drop * self.V[t - window]:
            self.triggers.append(t)

    def move(self, i):
        if not self.round_a:
            weights = [self.alpha_weight, self.beta_weight, self.delta_weight]
            return [
                sum(w * self.pull(n, self.x[self.order[n]], i, j) for n, w in enumerate(weights))
                / sum(weights)
                for j in self.js
            ], GREEDY
        if self.t not in self.triggers:
            return self.whale(i), GREEDY
        A = pick([-1, 1], self.u["scatter_sign"][i]) * (1 + self.u["whale_step"][i])
        return self.around(pick(self.x, self.u["whale_partner"][i]), A, i), i != self.order[0]

    def observe(self, ys, fs):
        if not self.round_a:
            self.bests.append(min(self.fg, *fs))
            gains = [self.bests[t] - self.bests[t + 1] for t in range(self.t + 1)]
            recent = gains[-self.stall_patience :]
            stalled = all(gain < self.stall_tolerance for gain in recent)
            self.converged = len(recent) == self.stall_patience and stalled


class GO(Swarm):
    rounds = 2
    elite, retain_chance, reflect_chance = 5, 0.001, 0.3
    first_restart_chance, last_restart_chance = 0.1, 0.01

    def move(self, i):
        self.P1 = min(self.elite, self.N // 2)
        y = self.learning(i) if self.round_a else self.reflection(i)
        return y, self.u["retain"][i] < self.retain_chance and i != self.order[0]

    def learning(self, i):
        u, x = self.u, self.x
        B = x[self.order[0]]
        E = x[pick(self.order[1 : self.P1], u["better"][i])]
        Q = x[pick(self.order[::-1][: self.P1], u["worse"][i])]
        others = [*range(i + 1, self.N), *range(i)]
        peer = pick(others, u["peer"][i])
        others.remove(peer)
        pairs = [(B, E), (B, Q), (E, Q), (x[peer], x[pick(others, u["other_peer"][i])])]
        gaps = [[p[j] - q[j] for j in self.js] for p, q in pairs]
        total = sum(hypot(*G) for G in gaps) + EPS
        f = [v - min(self.safe_f) for v in self.safe_f] if min(self.safe_f) < 0 else self.safe_f
        ratio = f[i] / (max(f) + EPS)
        return [x[i][j] + ratio * sum(hypot(*G) * G[j] for G in gaps) / total for j in self.js]

    def reflection(self, i):
        u, y = self.u, list(self.x[i])
        AF = (1 - self.s) * self.first_restart_chance + self.s * self.last_restart_chance
        for j in self.js:
            if u["reflects"][i][j] >= self.reflect_chance:
                continue
            if u["restarts"][i][j] < AF:
                y[j] = LO + u["amount"][i][j] * W
            else:
                R = self.x[pick(self.order[: self.P1], u["mentor"][i][j])]
                y[j] += u["amount"][i][j] * (R[j] - y[j])
        return y


class MGO(Whales, GO):
    def reflection(self, i):
        f = self.safe_f
        if f[i] > min(f) + self.u["level"][i] * (max(f) - min(f)):
            return self.whale(i)
        return super().reflection(i)


class FA(Swarm):
    attraction, absorption, noise, noise_decay, mask_gain = 1.0, 1.0, 0.5, 1e-4, 4.0

    def move(self, i):
        x, y = self.x[i], []
        brighter = [self.x[k] for k in range(self.N) if self.f[k] < self.f[i]]
        for j in self.js:
            pulls = []
            for other in brighter:
                r2 = fmean(((other[d] - x[d]) / W) ** 2 for d in self.js)
                pulls.append(self.attraction * exp(-self.absorption * r2) * (other[j] - x[j]))
            jitter = self.noise * self.noise_decay**self.s * W * (self.u["jitter"][i][j] - 0.5)
            y.append(x[j] + fmean(pulls or [0]) + jitter)
        return y, ALWAYS


class FOX(Reach, Swarm):
    jump_chance, far_chance, near_jump, far_jump, gravity = 0.5, 0.18, 0.18, 0.82, 9.81
    m = 1.0

    def prepare(self):
        jumpers = [i for i in range(self.N) if self.u["jumps"][i] >= 1 - self.jump_chance]
        self.tau = {i: fmean(self.u["time"][i]) for i in jumpers}
        self.m = min([self.m, *self.tau.values()])

    def move(self, i):
        if i in self.tau:
            J = 0.5 * self.gravity * (self.tau[i] / 2) ** 2
            c = self.near_jump if self.u["far"][i] > self.far_chance else self.far_jump
            return [0.5 * self.g[j] * J * c for j in self.js], ALWAYS
        Z = [normal(u) for u in self.u["walk"][i]]
        return [self.g[j] + self.m * self.a * Z[j] * W / 2 for j in self.js], ALWAYS


class DBO(Swarm):
    roller_share, breeder_share, forager_share = 6 / 30, 6 / 30, 7 / 30
    obstacle_chance, deviate_chance, light, deflection, theft = 0.1, 0.1, 0.3, 0.1, 0.5

    def start(self):
        self.observe(self.x, self.f)

    def observe(self, ys, fs):
        self.before, self.c, self.w = list(self.x), ys[ranked(fs)[0]], ys[ranked(fs)[-1]]

    def zone(self, p):
        return sorted([clip(p * self.s), clip(p * (2 - self.s))])

    def move(self, i):
        return [self.coordinate(i, j) for j in self.js], GREEDY

    def coordinate(self, i, j):
        x, before, c, w, g = self.x[i][j], self.before[i][j], self.c[j], self.w[j], self.g[j]
        u, U1, U2 = self.u["slot"][i], self.u["first"][i][j], self.u["second"][i][j]
        shares = [self.roller_share, self.breeder_share, self.forager_share]
        cuts = [round(sum(shares[:n]) * self.N) for n in (1, 2, 3)]
        if i < cuts[0] and self.u["obstacle"] >= self.obstacle_chance:
            sigma = 1 if u >= self.deviate_chance else -1
            return x + self.light * abs(x - w) + self.deflection * sigma * before
        if i < cuts[0]:
            theta = pick(range(1, 181), u)
            return x if theta in (90, 180) else x + tan(radians(theta)) * abs(x - before)
        if i < cuts[1]:
            low, high = self.zone(c)
            return clip(c + U1 * (x - low) + U2 * (x - high), low, high)
        if i < cuts[2]:
            low, high = self.zone(g)
            return x + normal(u) * (x - low) + U1 * (x - high)
        return g + self.theft * normal(U1) * (abs(x - c) + abs(x - g))


class PSO(Swarm):
    high_inertia, low_inertia, cognitive, social, speed_limit = 0.9, 0.4, 2.0, 2.0, 0.2

    def start(self):
        self.v, self.p, self.fp = [[0.0] * self.D for _ in self.x], list(self.x), list(self.f)

    def omega(self, i):
        return self.high_inertia - (self.high_inertia - self.low_inertia) * self.s

    def move(self, i):
        x, v, limit = self.x[i], self.v[i], self.speed_limit * W
        for j in self.js:
            own = self.cognitive * self.u["cognitive"][i][j] * (self.p[i][j] - x[j])
            shared = self.social * self.u["social"][i][j] * (self.g[j] - x[j])
            v[j] = clip(self.omega(i) * v[j] + own + shared, -limit, limit)
        return [x[j] + v[j] for j in self.js], ALWAYS

    def observe(self, ys, fs):
        for i in range(self.N):
            if fs[i] < self.fp[i]:
                self.p[i], self.fp[i] = ys[i], fs[i]


class APSO(PSO):
    def omega(self, i):
        f = self.safe_f
        share = min(1, (f[i] - min(f)) / (fmean(f) - min(f) + EPS))
        return self.low_inertia + (self.high_inertia - self.low_inertia) * share


class APSOWOA(Whales, APSO):
    rounds = 2

    def move(self, i):
        return super().move(i) if self.round_a else (self.whale(i), GREEDY)


class MFO(Archive):
    spiral_shape = 1.0

    def move(self, i):
        F, x, y = [position for position, _ in self.archive], self.x[i], []
        n = round(self.N - self.s * (self.N - 1))
        for j in self.js:
            turn = 1 - (2 + self.s) * self.u["turn"][i][j]
            coil = exp(self.spiral_shape * turn) * cos(2 * pi * turn)
            y.append(F[min(i + 1, n) - 1][j] + abs(F[i][j] - x[j]) * coil)
        return y, ALWAYS


class TSO(Reach, Swarm):
    gain, decay_chance = 1.0, 0.5

    def move(self, i):
        g, theta = self.g, self.a * (2 * self.u["angle"][i] - 1)
        C = 1 + self.gain * self.a * self.u["emphasis"][i]
        e = [self.x[i][j] - C * g[j] for j in self.js]
        if self.u["decays"][i] < self.decay_chance:
            return [g[j] + exp(-theta) * e[j] for j in self.js], ALWAYS
        wave = cos(2 * pi * theta) + sin(2 * pi * theta)
        return [g[j] + exp(-theta) * wave * abs(e[j]) for j in self.js], ALWAYS


class RSA(Reach, Swarm):
    alpha, beta = 0.1, 0.005

    def move(self, i):
        return [self.coordinate(i, j) for j in self.js], GREEDY

    def coordinate(self, i, j):
        g, U = self.g[j], self.u["amount"][i][j]
        partner = pick(self.x, self.u["partner"][i][j])[j]
        R = (g - partner) / (g + EPS)
        P = self.alpha + (self.x[i][j] - fmean(self.x[i])) / (g * W + EPS)
        if self.s < 1 / 4:
            return g - self.beta * g * P - R * U
        if self.s < 1 / 2:
            return g * partner * self.a * pick([-1, 0, 1], self.u["sense"]) * U
        if self.s < 3 / 4:
            return g * P * U
        return g - EPS * g * P - R * U


TRANSCRIPTIONS = {
    "random": Random,
    "gwo": GWO,
    "woa": WOA,
    "rfo": RFO,
    "gwo-rfo": GWORFO,
    "woa-gwo": WOAGWO,
    "go": GO,
    "mgo": MGO,
    "fa": FA,
    "fox": FOX,
    "dbo": DBO,
    "pso": PSO,
    "apso": APSO,
    "apso-woa": APSOWOA,
    "mfo": MFO,
    "tso": TSO,
    "rsa": RSA,
}
