// A Netty server with a 4-byte length prefix, and a Netty client with a 2-byte one, that exchange Kryo objects.
//   java KryoPeers.java SERVER_PORT GATEWAY_PORT
import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.channel.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.*;
import io.netty.handler.codec.*;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.util.List;
import java.util.concurrent.*;
import java.util.function.BiConsumer;

public class KryoPeers {
  static final int ORDERS = 200;

  public static class Order {
    public int number;
    public String note;
  }

  static class KryoCodec extends ByteToMessageCodec<Order> {
    final Kryo kryo = new Kryo();

    @Override protected void encode(ChannelHandlerContext context, Order order, ByteBuf frame) {
      Output output = new Output(256, -1);
      kryo.writeObject(output, order);
      frame.writeBytes(output.toBytes());
    }

    @Override protected void decode(ChannelHandlerContext context, ByteBuf frame, List<Object> orders) {
      orders.add(kryo.readObject(new Input(ByteBufUtil.getBytes(frame)), Order.class));
      frame.skipBytes(frame.readableBytes());
    }
  }

  static ChannelHandler pipeline(int prefix, BiConsumer<Channel, Order> onOrder) {
    return new ChannelInitializer<Channel>() {
      @Override protected void initChannel(Channel channel) {
        channel.pipeline().addLast(new LengthFieldBasedFrameDecoder(65535, 0, prefix, 0, prefix),
            new LengthFieldPrepender(prefix), new KryoCodec(), new SimpleChannelInboundHandler<Order>() {
              @Override protected void channelRead0(ChannelHandlerContext context, Order order) {
                onOrder.accept(channel, order);
              }
            });
      }
    };
  }

  static String noteFor(int number) { return "n".repeat(number * 300); }

  public static void main(String[] ports) throws Exception {
    EventLoopGroup loop = new NioEventLoopGroup(1, new DefaultThreadFactory("loop", true));
    new ServerBootstrap().group(loop).channel(NioServerSocketChannel.class)
        .childHandler(pipeline(4, (channel, order) -> {
          order.note += " accepted";
          channel.writeAndFlush(order);
        }))
        .bind("127.0.0.1", Integer.parseInt(ports[0])).sync();

    BlockingQueue<Order> replies = new LinkedBlockingQueue<>();
    Channel client = new Bootstrap().group(loop).channel(NioSocketChannel.class)
        .handler(pipeline(2, (channel, order) -> replies.add(order)))
        .connect("127.0.0.1", Integer.parseInt(ports[1])).sync().channel();
    for (int number = 0; number < ORDERS; number++) {
      Order order = new Order();
      order.number = number;
      order.note = noteFor(number);
      client.writeAndFlush(order);
    }
    int right = 0;
    for (int number = 0; number < ORDERS; number++) {
      Order reply = replies.poll(15, TimeUnit.SECONDS);
      if (reply.number == number && reply.note.equals(noteFor(number) + " accepted")) right++;
    }
    System.out.println(right + " of " + ORDERS + " right");
  }
}
