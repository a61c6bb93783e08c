(* Shaped parameters: their extents, working in place, and their reports. *)

module Nx = Nx_array
module K = Nx_array_kernel

let iota shape = Sample.iota Float32 shape
let zeros shape = Nx.zeros Float32 shape
let m = K.Shaped.extent "m"
let n = K.Shaped.extent "n"

let matvec =
  let open K in
  let open Shaped in
  kernel "matvec"
    (output "y" f32 [ m ] @-> input "a" f32 [ m; n ]
    @-> input "x" f32 [ extent "n" ] @-> nil)
  @@ fun y a x ->
  let i = global_id X in
  let& total = float 0. in
  seq [ for_ (int 0) (extent "n")
    (fun j -> total := !total +. (a.%{i; j} *. x.%{j})); y.%{i} <- !total ]

let product y a x =
  K.launch matvec ~grid:[| Nx.numel y |] [ Array y; Array a; Array x ]

let () =
  Check.test "the extents come from the arguments" @@ fun () ->
  let y = zeros [| 2 |] in
  product y (Nx.transpose (iota [| 3; 2 |])) (iota [| 3 |]);
  Check.floats ~expected:[| 10.; 13. |] (Nx.to_array y);
  product y (zeros [| 2; 0 |]) (zeros [| 0 |]);
  Check.floats ~expected:[| 0.; 0. |] (Nx.to_array y)

let () =
  Check.test "a mismatch is refused by name" @@ fun () ->
  let refused saying y a x =
    Check.refused ~saying Shape_mismatch (fun () ->
        product (zeros y) (zeros a) (zeros x))
  in
  refused [ {|"x" of shape [n]|}; {|n is 3 by axis 1 of "a"|} ] [| 4 |]
    [| 4; 3 |] [| 2 |];
  refused [ {|"a" of shape [m; n]|} ] [| 4 |] [| 12 |] [| 3 |];
  Check.refused ~saying:[ {|as "x"|}; "input ~dtype" ] Wrong_dtype (fun () ->
      product (zeros [| 1 |]) (zeros [| 1; 1 |]) (Nx.zeros Bfloat16 [| 1 |]))

let () =
  Check.test "a shape may be arithmetic on extents" @@ fun () ->
  let difference =
    let open K in
    let open Shaped in
    kernel "difference"
      (output "y" f32 [ n - int 1 ] @-> input "x" f32 [ n ] @-> nil)
    @@ fun y x -> y.%{global_id X} <- x.%{global_id X + int 1} -.
      x.%{global_id X}
  in
  let run y =
    K.launch difference ~grid:[| 2 |]
      [ Array y; Array (Kit.floats [| 1.; 4.; 9. |]) ]
  in
  let y = zeros [| 2 |] in
  run y;
  Check.floats ~expected:[| 3.; 5. |] (Nx.to_array y);
  Check.refused ~saying:[ "[n - 1]"; "n is 3" ] Shape_mismatch (fun () ->
      run (zeros [| 3 |]))

let () =
  Check.test "what is wrong with a definition" @@ fun () ->
  let define shape body =
    K.(kernel "k" (Shaped.output "y" f32 shape @-> nil)) body
  in
  let nothing _ = K.unit in
  Check.invalid ~saying:[ {|"n" stands alone in no|} ] (fun () ->
      define K.[ n + n ] nothing);
  Check.invalid ~saying:[ {|"m" stands alone in no|} ] (fun () ->
      define [ n ] (fun y -> K.(Shaped.(y.%{m} <- float 0.))));
  Check.invalid ~saying:[ "not arithmetic on extents" ] (fun () ->
      define [ K.global_id X ] nothing);
  Check.invalid ~saying:[ "2 axes, but 1 coordinates" ] (fun () ->
      define [ m; n ] (fun y -> K.(Shaped.(y.%{m} <- float 0.))))

let square body =
  K.(kernel "square"
    Shaped.(output "y" f32 [ m; n ] @-> input "x" f32 [ m; n ] @-> nil)) body

let () =
  Check.test "each coordinate stays on its own axis" @@ fun () ->
  let run body =
    K.launch (square body) ~grid:[| 3; 2 |]
      [ Array (zeros [| 3; 3 |]); Array (iota [| 3; 3 |]) ]
  in
  let open K in
  let open Shaped in
  let i = global_id Y and j = global_id X in
  Check.invalid ~saying:[ "index 3 of 3 along axis 1" ] (fun () ->
      run (fun y x -> y.%{i; j} <- x.%{i; j + int 1}));
  Check.invalid ~saying:[ "out of bounds, at index 3" ] (fun () ->
      run (fun y x ->
          y.%{i; j} <- x.%{int 0; min (int 3) (cast i32 x.%{i; j})}))

(* Where it is not refused, it must give what it gives out of place. *)
let in_place ~grid body =
  let kernel = square body and x = iota [| 8; 8 |] in
  let y = Nx.copy x in
  K.launch kernel ~grid [ Array y; Array x ];
  match K.launch kernel ~grid [ Array x; Array x ] with
  | () ->
      Check.that "the same in place" (Nx.equal x y);
      true
  | exception Nx.Refused { answer = Overlapping; _ } ->
      Check.that "nothing was written" (Nx.equal x (iota [| 8; 8 |]));
      false

let () =
  Check.test "in place only where that is proved right" @@ fun () ->
  let allowed name grid body = Check.that name (in_place ~grid body) in
  let refused name grid body = Check.that name (not (in_place ~grid body)) in
  let x = iota [| 3 |] in
  Check.refused ~saying:[ {|as "x" and as "y"|} ] Overlapping (fun () ->
      product x (iota [| 3; 3 |]) x);
  let open K in
  let open Shaped in
  let i = global_id X and j = global_id Y and each = for_ (int 0) n in
  allowed "an element each" [| 8; 8 |] (fun y x ->
      y.%{i; j} <- x.%{i; j} *. x.%{i; j});
  allowed "a row each" [| 8 |] (fun y x ->
      let& total = float 0. in
      seq [ each (fun k -> total := !total +. x.%{i; k});
        each (fun k -> y.%{i; k} <- x.%{i; k} /. !total) ]);
  allowed "a pair each" [| 4; 8 |] (fun y x ->
      let* a = x.%{j; int 2 * i} in
      let* b = x.%{j; (int 2 * i) + int 1} in
      seq [ y.%{j; int 2 * i} <- b; y.%{j; (int 2 * i) + int 1} <- a ]);
  refused "a transpose" [| 8; 8 |] (fun y x -> y.%{i; j} <- x.%{j; i});
  refused "a shift" [| 7; 8 |] (fun y x -> y.%{i + int 1; j} <- x.%{i; j});
  refused "a reversed row" [| 8 |] (fun y x ->
      each (fun k -> y.%{i; k} <- x.%{i; n - int 1 - k}));
  refused "a read after a write" [| 8; 8 |] (fun y x ->
      seq [ y.%{i; j} <- float 1.; y.%{i; j} <- x.%{i; j} ]);
  refused "a write inside an index" [| 8; 8 |] (fun y x ->
      y.%{(let* _ = y.%{i; j} <- float 9. in i); j} <- x.%{i; j});
  refused "two threads on an element" [| 8; 2 |] (fun y x ->
      y.%{i; i} <- x.%{i; i} +. float 1.)

let () =
  Check.test "a report says why an access is not proved" @@ fun () ->
  let reasons body =
    K.Bounds.report (square body) ~grid:[| 4 |]
      [ Array (zeros [| 4; 4 |]); Array (zeros [| 4; 4 |]) ]
    |> List.filter_map snd |> String.concat "\n"
  in
  let says part body =
    if not (Check.contains (reasons body) part) then
      Check.fail "%S lacks %S" (reasons body) part
  in
  let open K in
  let open Shaped in
  let i = global_id X in
  Check.string ~expected:"" (reasons (fun y x -> y.%{i; i} <- x.%{i; i}));
  says "comes from memory" (fun y x -> y.%{i; cast i32 x.%{i; i}} <- float 0.);
  says "k is mutable" (fun y _ ->
      let& k = named "k" i in
      y.%{i; !k} <- float 0.);
  says "has 64 bits" (fun y _ -> y.%{cast i64 i; int64 0L} <- float 0.);
  says "would reach index 4" (fun y _ -> y.%{i; i + int 1} <- float 0.);
  says "from 1 to 4, and there are 4 along axis 1" (fun y x ->
      when_ (x.%{i; i} > float 0.) (y.%{i; i + int 1} <- float 0.))

let () = Check.run ()
