_target_: vfml.engine.Engine
jobs: null  # all cores
