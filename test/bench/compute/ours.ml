(* Our side of race.py, on the device that the argument names. It answers a line
   that prepares a case, and then lines that ask for its time. *)

module Nx = Nx_array
module Ops = Nx.Ops

let host = Nx.Device.host
let device = if Sys.argv.(1) = "cuda" then Nx.Device.cuda 0 else host
let dtype_of name = Option.get (Nx.Dtype.of_name name)

let numbers text =
  List.filter_map int_of_string_opt (String.split_on_char ',' text)

let flat a = Nx.reshape [| -1 |] (Nx.contiguous a)

(* The file's elements are repeated, and then sliced and permuted. *)
let operand file description : Nx.any =
  match String.split_on_char ' ' description with
  | dtype :: shape :: order :: slices ->
      let (Nx.Dtype.Any dtype) = dtype_of dtype in
      let (Any pattern) = Nx.Npy.load file in
      let shape = Array.of_list (numbers shape) in
      let count = Array.fold_left ( * ) 1 shape and period = Nx.numel pattern in
      let place = if shape = [||] then host else device in
      let stored =
        Nx.tidy @@ fun () ->
        Nx.to_device place (Ops.cast dtype pattern)
        |> Nx.broadcast [| (count + period - 1) / period; period |]
        |> flat |> Nx.slice ~axis:0 ~stop:count |> Nx.copy |> Nx.reshape shape
      in
      let slice (axis, a) text =
        let part k =
          int_of_string_opt (List.nth (String.split_on_char ',' text) k)
        in
        let start = part 0 and stop = part 1 and step = part 2 in
        (axis + 1, Nx.slice ~axis ?start ?stop ?step a)
      in
      let _, sliced = List.fold_left slice (0, stored) slices in
      if order = "" then Any sliced
      else Any (Nx.permute (Array.of_list (numbers order)) sliced)
  | _ -> invalid_arg "not an operand"

(* A function that runs the case, and returns its result. *)
let operation name dtype axes inputs : ?out:Nx.any -> unit -> Nx.any =
  let (Nx.Any first) = List.hd inputs in
  let floats () = Nx.expect Float32 (Any first) in
  let total x = Nx.Any (Nx.scalar Float64 x) in
  let own = Option.map (Nx.expect dtype) in
  match (name, inputs) with
  | "arange", _ -> fun ?out:_ () -> Any (Nx.arange ~device dtype (Nx.numel first))
  | "fold", _ -> fun ?out:_ () -> total (Nx.fold ( +. ) 0. (floats ()))
  | "iter", _ ->
      fun ?out:_ () ->
        let sum = [| 0. |] in
        Nx.iter (fun x -> sum.(0) <- sum.(0) +. x) (floats ());
        total sum.(0)
  | "stdlib_fold", _ ->
      let values = Nx.to_array (floats ()) in
      fun ?out:_ () -> total (Array.fold_left ( +. ) 0. values)
  | "bigarray_loop", _ ->
      let a =
        Bigarray.array1_of_genarray (Nx.to_bigarray Float32 (floats ()))
      in
      fun ?out:_ () ->
        let sum = ref 0. in
        for i = 0 to Bigarray.Array1.dim a - 1 do
          sum := !sum +. a.{i}
        done;
        total !sum
  | ("cast" | "copy"), _ ->
      fun ?out () -> Any (Ops.cast ?out:(own out) dtype first)
  | "fill", [ target; number ] ->
      let a = Nx.expect dtype target in
      let x = Nx.get (Nx.expect dtype number) [||] in
      fun ?out:_ () ->
        Ops.fill a x;
        target
  | "matmul", [ _; Any second ] ->
      fun ?out () -> Any (Ops.matmul ?out:(own out) dtype first second)
  | _ ->
      let axes = if axes = [] then None else Some axes in
      fun ?out () -> Named.call name dtype ?axes ~number:1e-5 ?out inputs

(* It saves some of the result's elements, and prints their step and its shape. *)
let prepare folder ~samples name dtype axes ~has_out descriptions =
  let file name = Filename.concat folder (name ^ ".npy") in
  let (Nx.Dtype.Any dtype) = dtype_of dtype in
  let inputs =
    List.mapi (fun k -> operand (file (string_of_int k))) descriptions
  in
  let call = operation name dtype (numbers axes) inputs in
  let (Any result as first) = call () in
  let step = (Nx.numel result / samples) lor 1 in
  let some = Ops.cast Float64 (Nx.slice ~axis:0 ~step (flat result)) in
  Nx.Npy.save (file "result") (Nx.to_device host some);
  Gc.full_major ();
  Array.append [| step |] (Nx.shape result) |> Array.iter (Printf.printf "%d ");
  print_newline ();
  let out = if has_out then Some first else None in
  fun () -> call ?out ()

let time run runs =
  let start = Unix.gettimeofday () in
  for _ = 2 to runs do
    ignore (run ())
  done;
  let (Nx.Any last) = run () in
  Nx.Buffer.wait last.buffer Read;
  (* The clock counts microseconds, so it may not have moved. *)
  Float.max 1e-6 (Unix.gettimeofday () -. start) /. float runs

let rec serve case =
  let line = In_channel.input_line stdin in
  match Option.map (String.split_on_char '\t') line with
  | None -> ()
  | Some [ "time"; threads; runs ] ->
      Nx.set_threads (int_of_string threads);
      Printf.printf "%g\n%!" (time (Option.get case) (int_of_string runs));
      serve case
  | Some ("prepare" :: folder :: samples :: name :: dtype :: axes :: out :: rest)
    ->
      let samples = int_of_string samples and has_out = out = "True" in
      serve (Some (prepare folder ~samples name dtype axes ~has_out rest))
  | Some _ -> invalid_arg "not a command"

let () = serve None
