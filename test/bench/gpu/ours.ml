(* Our side of bench.py, on the device that the argument names. A line
   [KIND DTYPE EXTENT...] prepares a case and checks it against the host. A line
   [time N] is answered with the seconds that one of N runs takes. *)

module Nx = Nx_array
module Ops = Nx.Ops
module K = Nx_array_kernel

let host = Nx.Device.host
let device = if Sys.argv.(1) = "cuda" then Nx.Device.cuda 0 else host
let up a = Nx.to_device device a

type case = {
  run : unit -> unit;
  out : Nx.any;
  counts_wait : bool;  (** False to time launches alone. *)
}

(* The products of a random row and a random column, which are quick to make. *)
let random dtype shape =
  let noise shape = Nx.init Float32 shape (fun _ -> Random.float 4. -. 2.) in
  let last = Array.length shape - 1 in
  let column = Array.mapi (fun axis n -> if axis = last then 1 else n) shape in
  Ops.cast dtype (Ops.mul (noise column) (noise [| shape.(last) |]))

let checked ?(on = device) expected run =
  let out = Nx.zeros ~device:on (Nx.dtype expected) (Nx.shape expected) in
  run out;
  if not (Nx.equal expected (Nx.to_device host out)) then
    failwith "the result is not the host's";
  { run = (fun () -> run out); out = Any out; counts_wait = true }

let permuted axes a =
  let src = Nx.permute axes (up a) in
  checked (Nx.permute axes a) (fun dst -> Nx.transfer ~src ~dst)

let multiply_add =
  K.(
    map "multiply_add"
      (element "a" f32 @-> element "b" f32 @-> element "c" f32 @-> nil)
      (fun a b c -> (a *. b) +. c))

let fused a b c =
  let arguments = List.map (fun x -> K.Array (up x)) [ a; b; c ] in
  checked (Ops.add (Ops.mul a b) c) (fun out ->
      K.apply multiply_add ~out arguments)

let square ~src ~dst = ignore (Ops.mul ~out:dst src src)

let prepare kind (Nx.Dtype.Any dtype) shape =
  let a = random dtype shape in
  match kind with
  | "transpose" -> permuted [| 1; 0 |] a
  | "channels_last" -> permuted [| 0; 2; 3; 1 |] a
  | "swap_middle" -> permuted [| 0; 2; 1; 3 |] a
  | "concat" ->
      let pieces = List.init shape.(0) (fun k -> up (Nx.index ~axis:0 k a)) in
      checked (Nx.reshape [| -1 |] a) (fun out ->
          ignore (Ops.concat ~out ~axis:0 pieces))
  | "cast" ->
      let a = random Float32 shape in
      let src = up a in
      checked (Ops.cast dtype a) (fun out -> ignore (Ops.cast ~out dtype src))
  | "fused" -> fused a (random dtype shape) (random dtype shape)
  | "upload" -> checked a (fun dst -> Nx.transfer ~src:a ~dst)
  | "download" ->
      let src = up a in
      checked ~on:host a (fun dst -> Nx.transfer ~src ~dst)
  | "launch" ->
      let x = up a in
      let add out = ignore (Ops.add ~out x x) in
      { (checked (Ops.add a a) add) with counts_wait = false }
  | "chain" ->
      let b = random dtype shape in
      let chain a b = Ops.(sub (add (mul a b) a) b) and x = up a and y = up b in
      let case = checked (chain a b) (fun dst -> Nx.transfer ~src:(chain x y) ~dst) in
      { case with run = (fun () -> ignore (chain x y)) }
  | "stream" ->
      checked ~on:host (Ops.mul a a) (fun dst ->
          Nx.Stream.map ~chunk_bytes:(16 lsl 20) ~device ~src:a ~dst
            (fun ~first:_ -> square))
  | "in_turn" ->
      let there = up a in
      checked ~on:host (Ops.mul a a) (fun dst ->
          Nx.transfer ~src:a ~dst:there;
          square ~src:there ~dst:there;
          Nx.transfer ~src:there ~dst)
  | _ -> invalid_arg ("there is no case " ^ kind)

let time { run; out = Any out; counts_wait } runs =
  let start = Unix.gettimeofday () in
  for _ = 1 to runs do
    run ()
  done;
  let launched = Unix.gettimeofday () in
  (* Kernels end in order, so this waits for those on other arrays too. *)
  Nx.Buffer.wait (Nx.zeros ~device Uint8 [| 1 |]).buffer Read;
  Nx.Buffer.wait out.buffer Read_write;
  let stop = if counts_wait then Unix.gettimeofday () else launched in
  (stop -. start) /. float runs

let rec serve case =
  match Option.map (String.split_on_char ' ') (In_channel.input_line stdin) with
  | None -> ()
  | Some [ "time"; runs ] ->
      Printf.printf "%g\n%!" (time (Option.get case) (int_of_string runs));
      serve case
  | Some (kind :: dtype :: extents) ->
      let dtype = Option.get (Nx.Dtype.of_name dtype) in
      let shape = Array.of_list (List.map int_of_string extents) in
      let case = prepare kind dtype shape in
      Gc.full_major ();
      print_endline "ready";
      serve (Some case)
  | Some _ -> invalid_arg "a line needs at least two words"

let () = serve None
