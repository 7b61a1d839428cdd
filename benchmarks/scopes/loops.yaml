version: 1
scope: loops
use: [loop_detection]
