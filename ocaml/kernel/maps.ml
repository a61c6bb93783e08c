open Typed

let index ~axis name = single (Index axis) name Language.i32
let pair a b = expr (Node.pair (node a) (node b))

external apply :
  Language.map ->
  int array option ->
  Nx_array.any array ->
  Run.argument array ->
  unit = "nx_ml_maps_apply"

let apply map ?axes ~out arguments =
  let axes = Option.map Array.of_list axes in
  apply map axes (Array.of_list out) (Array.of_list arguments)
