import numpy as np

from celloc.geometry.poses import level_camera, make_pose
from celloc.geometry.trajectory import Trajectory
from celloc.simulator.imu import ImuModel, simulate_imu

PERFECT = ImuModel(200, 0, 0, 0, 0, 0, 0)


def circle(radius=5.0, turn_rate=0.4, seconds=4):
    t_us = np.arange(0, seconds * 1_000_000 + 1, 10_000)
    heading = turn_rate * t_us / 1e6
    position = radius * np.stack([np.sin(heading), 1 - np.cos(heading), 0 * heading], axis=-1)
    return Trajectory(t_us, level_camera(position, heading))


def test_a_left_turn_reads_as_a_yaw_rate_with_a_pull_to_the_left_and_up():
    imu = simulate_imu(circle(), np.random.default_rng(0), PERFECT)
    assert len(imu) == 801 and imu.t_us[1] == 5000
    assert np.allclose(imu.gyro, [0, -0.4, 0], atol=1e-6)
    assert np.allclose(imu.accel, [-5 * 0.4**2, -9.81, 0], atol=1e-3)


def test_an_imu_at_the_centre_of_the_turn_feels_only_gravity_in_its_own_axes():
    T_imu_camera = make_pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], [0, -5, 0])
    imu = simulate_imu(circle(), np.random.default_rng(0), PERFECT, T_imu_camera)
    assert np.allclose(imu.gyro, [0, 0, 0.4], atol=1e-6)
    assert np.allclose(imu.accel, [0, 0, 9.81], atol=1e-3)


def test_the_noise_has_the_stated_density_and_the_bias_stays():
    model = ImuModel(rate_hz=400, gyro_noise=1e-3, gyro_bias=0.05)
    gyro = simulate_imu(circle(turn_rate=0), np.random.default_rng(0), model).gyro
    assert np.allclose(gyro.std(axis=0), 1e-3 * 20, rtol=0.1)
    assert np.linalg.norm(gyro.mean(axis=0)) > 0.02
    assert np.allclose(gyro[:800].mean(axis=0), gyro[800:].mean(axis=0), atol=0.004)
