open Typed

type ('a, 'access) t = { variable : Node.t; elements : Node.ty }

let extent name = expr (Node.extent name)

let parameter ~is_written ?dtype label ty shape : _ Node.parameter =
  let shape = nodes shape in
  let rank = Array.length shape in
  {
    label;
    declared_as = Node.shaped ~is_written ~rank (stored_as dtype ty);
    role = Shaped shape;
    of_variable = (fun variable -> { variable; elements = untyped ty });
    to_node = (fun a -> a.variable);
  }

let input ?dtype label = parameter ~is_written:false ?dtype label
let output ?dtype label = parameter ~is_written:true ?dtype label

let at a coordinates : _ Node.place =
  let stored = Node.coordinates a.variable (Array.map node coordinates) in
  { stored; seen_as = a.elements }

let ( .%{;..} ) a coordinates = Language.( ! ) (at a coordinates)
let ( .%{;..}<- ) a coordinates x = Language.( := ) (at a coordinates) x
let ( .%{} ) a i = ( .%{;..} ) a [| i |]
let ( .%{}<- ) a i x = ( .%{;..}<- ) a [| i |] x
