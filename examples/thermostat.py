"""Keep a room between 19 and 23 °C for a winter's day, on as little energy as can be proved to do."""

import martlet as ml

STEP = 5 / 60  # h
CAPACITY = 1.5  # kWh/K
LOSS = 0.15  # kW/K
OUTSIDE = 2.0  # °C


def step(temperature, heater, draught):  # °C, kW, K
    return temperature + STEP / CAPACITY * (heater - LOSS * (temperature - OUTSIDE)) + draught


problem = ml.Problem(
    ml.System(
        step,
        states=ml.Box([19], [23]),
        actions=ml.Box([0], [6]),
        noise=ml.Gaussian([0], [0.12]),
        names=["temperature (°C)"],
    ),
    ml.Safety(initial=ml.Box([20], [22]), horizon=288, probability=0.999),
    cost=lambda temperature, heater: STEP * heater[0],  # kWh
)
