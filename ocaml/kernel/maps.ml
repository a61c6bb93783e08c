open Typed

let index ~axis name = single (Index axis) name Language.i32

let pair a b =
  let members = [| ("first", type_of a); ("second", type_of b) |] in
  let ty = Node.composite "pair" ~is_variant:false [| ("pair", members) |] in
  expr (Node.make ty 0 [| node a; node b |])

external apply :
  Language.map ->
  int array option ->
  Nx_array.any array ->
  Run.argument array ->
  unit = "nx_ml_map_apply"

let apply map ?axes ~out arguments =
  let axes = Option.map Array.of_list axes in
  apply map axes (Array.of_list out) (Array.of_list arguments)
