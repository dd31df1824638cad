# Deep belief network: stacked RBMs, then backpropagation. pretrain_epochs=0 gives the same network without them.
_target_: vfml.models.dbn.DBN
units: 64
layers: 2
pretrain_epochs: 10
epochs: 20
random_state: ${seed}
