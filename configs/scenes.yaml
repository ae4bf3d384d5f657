# The generated sets. A tier's entry is laid over `all`; amodalbench/scenes/config.py explains each key.
orbit-simple:
  all: {objects: [9, 11], spread: 2.2, step: 15}
  smoke: {height: 64, width: 64, frames: 4, objects: [4, 5], spread: 1.6, scenes: {train: 4, val: 2, test: 2}}
  mini: {height: 128, width: 128, frames: 8, scenes: {train: 300, val: 30, test: 60}}
  paper: {height: 256, width: 256, frames: 24, scenes: {train: 3000, val: 100, test: 250}}

orbit-complex:
  all: {objects: [7, 9], spread: 2.1, step: 15}
  smoke: {height: 64, width: 64, frames: 4, objects: [4, 5], spread: 1.6, scenes: {train: 4, val: 2, test: 2}}
  mini: {height: 128, width: 128, frames: 8, scenes: {train: 300, val: 30, test: 60}}
  paper: {height: 256, width: 256, frames: 24, scenes: {train: 3000, val: 100, test: 250}}

street:
  all: {objects: [10, 13], spread: 13, step: 0.5, labelled: 0.375}
  smoke: {height: 48, width: 96, frames: 4, objects: [5, 6], spread: 10, scenes: {train: 4, val: 2, test: 2}}
  mini: {height: 96, width: 256, frames: 8, scenes: {train: 300, val: 30, test: 60}}
  paper: {height: 256, width: 688, frames: 24, step: 0.25, scenes: {train: 1000, val: 100, test: 250}}

tabletop:
  all: {objects: [4, 6], spread: 2.4, frames: 1, min_visible: 0.35}
  smoke: {height: 64, width: 64, scenes: {train: 8, val: 4, test: 4}}
  mini: {height: 128, width: 128, scenes: {train: 1500, val: 100, test: 200}}
  paper: {height: 256, width: 256, scenes: {train: 20000, val: 1000, test: 2000}}
