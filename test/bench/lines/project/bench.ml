open Timing
module Nx = Nx_array

type kernel = Nx.any -> Nx.any -> int -> bool -> Nx.answer

external softmax : Nx.any -> Nx.any -> int -> bool -> Nx.answer
  = "lines_softmax"
external argmax : Nx.any -> Nx.any -> int -> bool -> Nx.answer = "lines_argmax"
external fft : Nx.any -> Nx.any -> int -> bool -> Nx.answer = "lines_fft"

let case name (kernel : kernel) ~from ~into ~reduces (rows, columns, axis) =
  let x = Nx.Ops.cast from (sample [| rows; columns |] 1) in
  let shape =
    if reduces then
      [| (if axis = 0 then columns else rows) |] else [| rows; columns |]
  in
  let safe = Nx.zeros into shape and raw = Nx.zeros into shape in
  let contestant y is_safe =
    repeated ~elements:(rows * columns) (fun () ->
        Nx.check name (kernel (Any y) (Any x) axis is_safe) [])
  in
  let times = race [ contestant safe true; contestant raw false ] in
  let name = Printf.sprintf "%s, %dx%d, axis %d" name rows columns axis in
  check name (Nx.equal safe raw);
  row name (List.nth times 0) "unsafe" (List.nth times 1)

let () =
  Nx.set_threads 1;
  let shapes =
    [
      (128, 512, 1);
      (4096, 1024, 1);
      (65536, 64, 1);
      (512, 128, 0);
      (1024, 4096, 0);
    ]
  in
  List.iter (case "softmax" softmax ~from:Float32 ~into:Float32 ~reduces:false)
    shapes;
  List.iter (case "argmax" argmax ~from:Float32 ~into:Int64 ~reduces:true)
    shapes;
  List.iter (case "rustfft" fft ~from:Complex64 ~into:Complex64 ~reduces:false)
    shapes
