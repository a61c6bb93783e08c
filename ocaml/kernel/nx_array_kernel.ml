include Language
include Run
module Affine = Affine
