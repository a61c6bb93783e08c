(* Making arrays on the device, and moving elements to, from and within it. *)

module Nx = Nx_array
module Dtype = Nx.Dtype
module Layout = Nx.Layout

let device = Target.device

type place = Host | File | Device

let at place (a : _ Nx.t) f =
  match place with
  | Host -> f (Twin.down a)
  | Device -> f (Twin.up a)
  | File ->
      System.with_file (Nx.Buffer.to_string a.buffer) @@ fun path ->
      f (Nx.v a.dtype a.layout (Nx.Buffer.open_file ~access:Read_write path))

let routes =
  [
    ("host to device", Host, Device);
    ("device to host", Device, Host);
    ("file to device", File, Device);
    ("device to file", Device, File);
    ("device to device", Device, Device);
  ]

let check_route (_, from, into) expected before =
  let inputs = [ Nx.Any expected ] in
  at from expected @@ fun src ->
  [ Nx.transfer; Nx.transfer_async ]
  |> List.iter (fun transfer ->
         at into before @@ fun dst ->
         transfer ~src ~dst;
         Twin.written ~inputs ~before ~expected dst);
  if into = Device then Twin.fresh ~inputs ~expected (Nx.to_device device src)

let making (Dtype.Any dtype) =
  Target.sampled ("create, zeros, full " ^ Dtype.name dtype) @@ fun _ ->
  [ [||]; [| 0; 3 |]; [| 1031 |] ]
  |> List.iter @@ fun shape ->
     let a = Nx.create ~device dtype shape and x = Dtype.of_float dtype 3. in
     Twin.is_on device a;
     Check.ints ~expected:shape (Nx.shape a);
     Twin.fresh ~expected:(Nx.full dtype shape x)
       (Nx.full ~device dtype shape x);
     Twin.fresh ~expected:(Nx.zeros dtype shape) (Nx.zeros ~device dtype shape)

(* Copies move bits, so one dtype of each width stands for the others. *)
let widths =
  Dtype.
    [
      Any Bit; Any Int4; Any Uint8; Any Bfloat16; Any Float32; Any Int64;
      Any Complex128;
    ]

let random_layouts (Dtype.Any dtype) ((route_name, _, _) as route) =
  Target.sampled ("transfer " ^ Dtype.name dtype ^ " " ^ route_name)
  @@ fun random ->
  for _ = 1 to 3 do
    let shape = Sample.shape ~axes:3 ~longest:19 random in
    check_route route
      (Sample.array random dtype (Sample.layout random shape))
      (Sample.array random dtype (Sample.distinct random shape))
  done

let copies (Dtype.Any dtype) (kind, layouts) =
  Target.sampled ("copy " ^ Dtype.name dtype ^ " " ^ kind) @@ fun random ->
  layouts
  |> List.iter @@ fun layout ->
     let a = Inputs.mixed random dtype layout in
     Twin.fresh ~inputs:[ Any a ] ~expected:a (Nx.copy (Twin.up a))

let fills (Dtype.Any dtype) =
  Target.sampled ("fill " ^ Dtype.name dtype) @@ fun random ->
  Layout.v ~offset:3 ~strides:[| 3; 101 |] [| 33; 70 |] :: Inputs.flat
  |> List.iter @@ fun layout ->
     let before = Sample.array random dtype layout in
     let a = Twin.up before and x = Dtype.of_float dtype 5. in
     Nx.Ops.fill a x;
     Twin.written ~before ~expected:(Nx.full dtype (Nx.shape a) x) a

(* 24 MB, which is several staging buffers. *)
let large ((route_name, _, _) as route) =
  Target.sampled ("large transfer " ^ route_name) @@ fun random ->
  let shape = [| 2451; 2451 |] in
  let column = Sample.array random Int32 (Layout.contiguous [| 2451; 1 |]) in
  let a = Nx.Ops.sub column (Sample.iota Int32 [| 2451 |]) in
  let zeros = Nx.zeros Int32 shape in
  check_route route a zeros;
  check_route route (Nx.transpose a) zeros;
  check_route route a (Nx.transpose zeros)

let register () =
  List.iter making Dtype.all;
  List.iter fills Dtype.all;
  List.iter (fun dtype -> copies dtype ("flat", Inputs.flat)) Dtype.all;
  let channels_last =
    Layout.v ~strides:[| 70 * 99; 11; 1; 99 |] [| 3; 9; 11; 70 |]
  in
  (* Long rows of an odd length, whose tiles are shifted onto sectors. *)
  let long_rows = Layout.v ~strides:[| 67 * 319; 1; 67 |] [| 2; 67; 319 |] in
  widths
  |> List.iter (fun dtype ->
         copies dtype ("long odd rows", [ long_rows ]);
         List.iter (random_layouts dtype) routes;
         ("channels last", channels_last) :: Inputs.strided
         |> List.iter (fun (kind, layout) -> copies dtype (kind, [ layout ])));
  List.iter large routes
