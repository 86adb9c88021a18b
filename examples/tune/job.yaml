objectives: {val_loss: minimize}
space:
  lr: {log_uniform: [0.0001, 1]}
  width: [16, 32, 64, 128]
  optimizer: [adam, sgd]
  momentum: {uniform: [0.5, 0.99], when: {optimizer: sgd}}
search: {trials: 20}
