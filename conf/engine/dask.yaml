_target_: vfml.engine.DaskEngine
address: null  # of a scheduler; without one, a local cluster starts
jobs: null     # its workers
device: null   # torch's: cpu, cuda or mps
