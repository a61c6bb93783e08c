include Language
include Run
module Affine = Affine
module Ahead = Ahead
module Along = Along
module Bits = Bits
module Bounds = Bounds
module Floats = Floats
module Maps = Maps
module Shaped = Shaped
