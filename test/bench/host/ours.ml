(* Our side of the benchmark. bench.py sends one command on each line, and gets
   one line back. Arrays travel through a file that both sides map. *)

module A = Nx_array

type bytes = (int, Bigarray.int8_unsigned_elt) A.t

external memmove :
  (int, 's, 'l) Bigarray.Genarray.t ->
  (int, 's, 'l) Bigarray.Genarray.t ->
  int ->
  unit = "bench_memmove"
[@@noalloc]

let mailbox : bytes =
  let file = Unix.openfile Sys.argv.(1) [ O_RDWR ] 0 in
  A.of_bigarray (Unix.map_file file Int8_unsigned C_layout true [| -1 |])

let ints text =
  String.split_on_char ',' text
  |> List.filter_map int_of_string_opt
  |> Array.of_list

let fresh dtype shape =
  let (A.Dtype.Any dtype) = Option.get (A.Dtype.of_name dtype) in
  A.Any (A.full dtype (ints shape) (A.Dtype.one dtype))

(* A fresh array's bytes, and as many of the mailbox's. *)
let bytes_and_mail (A.Any a) : bytes * bytes =
  let length = A.Dtype.bytes a.dtype (A.Layout.numel a.layout) in
  ( A.v Uint8 (A.Layout.contiguous [| length |]) a.buffer,
    A.slice ~axis:0 ~stop:length mailbox )

let view name (A.Any a) =
  let window axis = { A.Move.axis; size = 3; stride = 1; dilation = 1 } in
  match String.split_on_char ':' name with
  | [ "whole" ] -> A.Any a
  | [ "permute"; axes ] -> Any (A.permute (ints axes) a)
  | [ "step"; step ] -> Any (A.slice ~axis:0 ~step:(int_of_string step) a)
  | [ "windows"; axes ] ->
      let windows = A.move (Window [| window 2; window 3 |]) a in
      Any (A.permute (ints axes) (Option.get windows))
  | _ -> invalid_arg ("there is no view named " ^ name)

(* The operation as a function that returns its output. *)
let operation name (A.Any target) ~is_fresh inputs : unit -> A.any =
  let out = if is_fresh then None else Some target in
  let typed = A.expect target.dtype in
  let axpy kernel z x y () =
    if kernel z 2. x y <> A.Done then failwith "axpy refused";
    z
  in
  match (String.split_on_char ':' name, inputs) with
  | [ "copy" ], [ x ] when is_fresh -> fun () -> Any (A.copy (typed x))
  | [ "copy" ], [ x ] ->
      fun () ->
        A.transfer ~src:(typed x) ~dst:target;
        Any target
  | [ "cast" ], [ A.Any x ] -> fun () -> Any (A.Ops.cast ?out target.dtype x)
  | [ "add" ], [ x; y ] -> fun () -> Any (A.Ops.add ?out (typed x) (typed y))
  | [ "chain" ], [ x; y ] ->
      let x = typed x and y = typed y in
      fun () -> Any A.Ops.(sub (add (mul x y) x) y)
  | [ "sum"; axes ], [ Any x ] ->
      let axes = Array.to_list (ints axes) in
      fun () -> Any (A.Ops.sum ?out ~axes target.dtype x)
  | [ "concat" ], [ x ] ->
      let piece i = A.copy (A.index ~axis:0 i (typed x)) in
      let pieces = List.init (A.shape (typed x)).(0) piece in
      fun () -> Any (A.Ops.concat ?out ~axis:0 pieces)
  | [ "axpy" ], [ x; y ] -> axpy Rust_kernels.axpy (Any target) x y
  | [ "axpy_in_place" ], [ x; y ] -> axpy Rust_kernels.axpy y x y
  | [ "slices"; "axpy" ], [ x; y ] ->
      axpy Rust_kernels.slices_axpy (Any target) x y
  | [ "slices"; "axpy_in_place" ], [ x; y ] ->
      axpy Rust_kernels.slices_axpy y x y
  | _ -> invalid_arg ("there is no operation named " ^ name)

let floor_buffer () =
  A.to_bigarray Int8_unsigned (A.full Uint8 (A.shape mailbox) 1)

let time f =
  let start = Clock.now () in
  f ();
  Clock.now () - start

(* The least time of the calls that fit in [budget], and of at least one. *)
let least ~budget f =
  let stop = Clock.now () + int_of_string budget in
  let rec loop best =
    if Clock.now () < stop then loop (min best (time f)) else best
  in
  loop (time f)

(* Their mean, which includes the collections that only some of them run. *)
let mean ~budget f =
  let rec loop total count =
    if total < int_of_string budget then loop (total + time f) (count + 1)
    else total / count
  in
  loop 0 0

let inputs = ref []
let output = ref None

let prepared name =
  let target, is_fresh = Option.get !output in
  operation name target ~is_fresh !inputs

let floor_src = floor_buffer ()
let floor_dst = floor_buffer ()

let obey = function
  | [ "clear" ] ->
      inputs := [];
      output := None;
      Gc.full_major ();
      0
  | [ "input"; dtype; shape; seen_as ] ->
      let array = fresh dtype shape in
      let dst, src = bytes_and_mail array in
      A.transfer ~src ~dst;
      inputs := !inputs @ [ view seen_as array ];
      0
  | [ "output"; dtype; shape; is_fresh ] ->
      output := Some (fresh dtype shape, bool_of_string is_fresh);
      0
  | [ "check"; name ] ->
      let src, dst = bytes_and_mail (prepared name ()) in
      A.transfer ~src ~dst;
      0
  | [ "threads"; count ] ->
      A.set_threads (int_of_string count);
      0
  | [ "time"; name; budget ] ->
      let run = prepared name and _, is_fresh = Option.get !output in
      (if is_fresh then mean else least) ~budget (fun () -> ignore (run ()))
  | [ "floor"; bytes; budget ] ->
      let bytes = int_of_string bytes in
      assert (bytes <= Bigarray.Genarray.size_in_bytes floor_src);
      least ~budget (fun () -> memmove floor_dst floor_src bytes)
  | [ "calls"; name; count ] ->
      time (fun () -> Calls.loop name (int_of_string count))
  | words -> invalid_arg ("unknown command: " ^ String.concat " " words)

let () =
  let answer () line =
    Printf.printf "%d\n%!" (obey (String.split_on_char ' ' line))
  in
  In_channel.fold_lines answer () stdin
