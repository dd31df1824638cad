"""Errors of AC flow and MFDR on simulated speakers whose skin, trachea and airway walls differ from the model's."""

import numpy as np
import pandas as pd

from vfml.signals.ambulatory import airflow_simulation as laboratory
from vfml.signals.ambulatory.airflow import inverse_filter, measure_airflow
from vfml.signals.ambulatory.airflow_fit import fit_neck
from vfml.signals.ambulatory.frames import measure_frames

SPEAKERS = 40
# Pitch over the habitual one, AC flow in mL/s, open quotient. The fit sees pitches of 0.93 to 1.15.
VOWELS = [(0.75, 90, 0.8), (0.87, 300, 0.6), (1.25, 450, 0.6), (1.5, 150, 0.7)]


def errors(seed):
    sex, f0_hz = ("f", 200) if seed % 2 else ("m", 120)
    speaker = laboratory.Speaker.draw(np.random.default_rng([1, seed]), sex)
    fit = fit_neck(
        *speaker.record(laboratory.soft_to_loud(f0_hz), seed=seed),
        acc_full_scale_cm_per_s2=laboratory.ACC_FULL_SCALE_CM_PER_S2,
        flow_full_scale_ml_per_s=laboratory.FLOW_FULL_SCALE_ML_PER_S,
    )
    for ratio, ac_flow, open_quotient in VOWELS:
        pulses = laboratory.Pulses(ratio * f0_hz, ac_flow, open_quotient)
        signal = speaker.record([pulses], duration_s=0.5, seed=seed + 1)[0]
        found = measure_airflow(signal, measure_frames(signal), inverse_filter(fit.neck, signal.rate_hz)).measures
        ours = np.nanmedian([found["ac_flow_ml_per_s"], found["mfdr_l_per_s2"]], axis=1)
        yield ratio, *abs(ours / pulses.truth() - 1), abs(ours[1] / pulses.truth(in_band=False)[1] - 1)


def main():
    rows = [row for seed in range(SPEAKERS) for row in errors(seed)]
    table = 100 * pd.DataFrame(rows, columns=["pitch", "AC flow", "MFDR", "MFDR, full band"]).set_index("pitch")
    print(f"Absolute error in percent, {SPEAKERS} simulated speakers")
    print(table.groupby("pitch").agg(["mean", "max"]).round(1).to_string())
    print(pd.DataFrame({"mean": table.mean(), "share within 10%": table.lt(10).mean()}).round(2).T.to_string())


if __name__ == "__main__":
    main()
