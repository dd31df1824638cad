_target_: vfml.engine.Engine
jobs: null  # all cores
device: null  # torch's: cpu, cuda or mps
